"""A batch of recordings goes on past a bad one, and resumes."""

import shutil

import pytest

import eartune
from eartune import EartuneError
from eartune.decoding.decoder import Decoder

WORDS = ["one", "two", "three", "four"]


@pytest.fixture
def calls(data, tmp_path):
    (folder := tmp_path / "calls").mkdir()
    for index, word in enumerate(WORDS):
        shutil.copy(data["test"].parent / f"audio/test-{index}.flac", folder / f"{word}.flac")
    return folder


@pytest.fixture
def decoded(monkeypatch):
    """The number of recordings that each job asked the model about."""
    counts, generate = [], Decoder.generate
    monkeypatch.setattr(Decoder, "generate", lambda self, asked: counts.append(len(asked)) or generate(self, asked))
    return counts


def texts(folder):
    return {file.stem: file.read_text().strip() for file in folder.iterdir() if file.suffix == ".txt"}


def test_an_empty_file_is_named_and_the_rest_are_done(finished, calls, tmp_path, cli, decoded):
    (calls / "empty.wav").touch()
    ended = cli("transcribe", "--model", finished, calls, "--out", out := tmp_path / "out")
    assert ended.returncode == 1 and f"{calls}/empty.wav: the audio file is empty" in ended.stderr
    assert texts(out) == dict(zip(WORDS, WORDS, strict=True)) and len(ended.stdout.splitlines()) == 4
    shutil.copy(calls / "two.flac", calls / "empty.wav")
    assert len(eartune.transcribe(finished, calls, out=out)["transcripts"]) == 5
    assert decoded == [1] and texts(out)["empty"] == "two" and len(list(out.iterdir())) == 5


def test_damage_deep_in_a_file_stops_no_other_and_the_error_has_their_text(finished, calls):
    whole = (calls / "one.flac").read_bytes()
    (calls / "cut.flac").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(EartuneError, match=r"2 of 6 recordings.*\n.*cut\.flac.*\n.*gone\.wav") as failure:
        eartune.transcribe(finished, [calls, calls / "gone.wav"])
    assert [entry["text"] for entry in failure.value.result["transcripts"]] == sorted(WORDS)
    assert [entry["audio_filepath"] for entry in failure.value.result["failed"]] == [
        str(calls / name) for name in ("cut.flac", "gone.wav")
    ]


@pytest.fixture
def interrupted(finished, calls, tmp_path, monkeypatch):
    def two_answers(self, asked, generate=Decoder.generate):
        yield from list(generate(self, asked))[:2]
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Decoder, "generate", two_answers)
        eartune.transcribe(finished, calls, out=tmp_path / "out", format="txt,srt")
    assert len(texts(tmp_path / "out")) == 2
    return tmp_path / "out"


def test_the_same_command_resumes_after_ctrl_c(finished, calls, interrupted, tmp_path, decoded):
    next(interrupted.glob("*.srt")).unlink()
    eartune.transcribe(finished, calls, out=interrupted, format="txt,srt")
    eartune.transcribe(finished, calls, out=tmp_path / "whole", format="txt,srt")
    resumed, whole = (
        {file.name: file.read_text() for file in out.iterdir()} for out in (interrupted, tmp_path / "whole")
    )
    assert decoded == [2, 4] and resumed == whole


def test_resuming_spares_a_corrected_transcript_and_other_settings_results(finished, calls, interrupted):
    with pytest.raises(EartuneError, match="these 4 files exist"):
        eartune.transcribe(finished, calls, out=interrupted, format="txt,srt", prompt="Another.")
    (corrected := next(interrupted.glob("*.txt"))).write_text("by hand")
    with pytest.raises(EartuneError, match=f"{corrected.name}: the file exists"):
        eartune.transcribe(finished, calls, out=interrupted, format="txt,srt")
    assert corrected.read_text() == "by hand"


def test_odd_names_and_linked_folders_give_one_line_each(finished, calls, tmp_path, cli):
    (calls / "one.flac").rename(calls / "a\tb\n\x1b[2J.flac")
    (calls / "two.flac").rename(calls / "caf\udce9.flac")
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (calls / "four.flac").rename(elsewhere / "four.flac")
    (calls / "[").symlink_to(elsewhere)
    (calls / "slides.pdf").touch()
    ended = cli("transcribe", "--model", finished.resolve(), ".", cwd=calls)
    assert ended.stdout == "[/four.flac\tfour\na\\tb\\n\\x1b[2J.flac\tone\ncaf\\udce9.flac\ttwo\nthree.flac\tthree\n"
    assert "Did not read 1 file in the folder: slides.pdf" in ended.stderr
