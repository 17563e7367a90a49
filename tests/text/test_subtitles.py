import av
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from eartune.text.subtitles import SUBTITLES, write_srt, write_vtt

LONG = (
    "When the meeting ended, nobody could say what had been decided, so they agreed to meet again on the Monday after."
)


def lines_of(text, seconds=9):
    blocks = write_srt([{"start": 0, "end": seconds, "text": text}], seconds).strip().split("\n\n")
    return [block.split("\n")[2:] for block in blocks if block]


@pytest.mark.parametrize("format", SUBTITLES)
def test_ffmpeg_reads_the_times_and_no_markup(tmp_path, format):
    texts = ["yes", "a <i>b</i> &amp; {\\an8}c\n\n9\n00:00:01,000 --> 00:00:02,000", "", "end"]
    spans = [(0.5, 0.8), (1.2, 3), (4, 5), (3723.456, 3723.9)]
    segments = [{"start": start, "end": end, "text": text} for (start, end), text in zip(spans, texts, strict=True)]
    (file := tmp_path / f"a.{format}").write_text(SUBTITLES[format](segments, 3724), "utf-8")
    with av.open(file) as container:
        packets = [packet for packet in container.demux() if packet.size]
        shown = [cue.ass.decode() for packet in packets for cue in packet.decode()]
    assert [(packet.pts, packet.pts + packet.duration) for packet in packets] == [
        (500, 1200),
        (1200, 3000),
        (3_723_456, 3_724_000),
    ]
    assert "<i>b</i> &amp;" in shown[1].replace("\u2060", "") and "{\\an8}" not in shown[1]


def test_long_text_breaks_at_punctuation_and_unspaced_text_between_characters():
    assert lines_of(LONG) == [
        ["When the meeting ended,", "nobody could say what had been decided,"],
        ["so they agreed to meet", "again on the Monday after."],
    ]
    assert lines_of("我明天早上坐火车去北京开会，后天晚上再坐飞机回上海。") == [
        ["我明天早上坐火车去北京开会，", "后天晚上再坐飞机回上海。"]
    ]
    assert write_vtt([], 5) == "WEBVTT\n\n"


@given(st.lists(st.text("abc,.é北ข้", min_size=1, max_size=12), max_size=60))
def test_no_screen_is_too_full_and_nothing_is_lost(words):
    screens = lines_of(" ".join(words))
    assert all(len(lines) <= 2 and max(map(cell_len, lines)) <= 42 for lines in screens)
    assert "".join(line for lines in screens for line in lines).replace(" ", "") == "".join(words)
