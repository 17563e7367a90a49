"""Timed text as SubRip and WebVTT subtitles."""

import html
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate

import regex
from rich.cells import cell_len

from eartune.core.records import Segment
from eartune.text.scripts import count_unspaced

# The usual limit in broadcasting, for each of two lines. A Chinese or Japanese character takes two columns.
_COLUMNS = 42
_SHORTEST_SECONDS = 1.0
# A break after punctuation is worth this many columns of unevenness.
_PUNCTUATION_WORTH = 8


def write_srt(segments: Sequence[Segment], duration: float) -> str:
    def plain(text: str) -> str:
        # SubRip has no escapes. An invisible word joiner keeps players from reading tags or times in the text.
        return regex.sub(r"(?<=[<{]|--(?=>))", "\u2060", text)

    cues = enumerate(_cues(segments, duration), 1)
    return "".join(f"{number}\n{_times(cue, ',')}\n{plain(cue['text'])}\n\n" for number, cue in cues)


def write_vtt(segments: Sequence[Segment], duration: float) -> str:
    cues = (f"{_times(cue, '.')}\n{html.escape(cue['text'], quote=False)}\n\n" for cue in _cues(segments, duration))
    return "WEBVTT\n\n" + "".join(cues)


SUBTITLES: dict[str, Callable[[Sequence[Segment], float], str]] = {"srt": write_srt, "vtt": write_vtt}


def _cues(segments: Iterable[Segment], duration: float) -> list[Segment]:
    cues = [cue for segment in segments for cue in _divide(segment)]
    # A short word stays up long enough to be read, if nothing follows it.
    for cue, limit in zip(cues, [*(cue["start"] for cue in cues[1:]), duration], strict=False):
        cue["end"] = max(cue["end"], min(cue["start"] + _SHORTEST_SECONDS, limit))
    return cues


def _divide(segment: Segment) -> Iterator[Segment]:
    """A segment with too much text for one screen shares its time between several, by their lengths."""
    screens = _screens(" ".join(segment["text"].split()))
    ends = list(accumulate(map(len, screens), initial=0))
    times = [segment["start"] + (segment["end"] - segment["start"]) * end / (ends[-1] or 1) for end in ends]
    return (Segment(start=times[index], end=times[index + 1], text=text) for index, text in enumerate(screens))


def _screens(text: str) -> list[str]:
    if cell_len(text) <= _COLUMNS:
        return [text] if text else []
    lines = _break(text, 1 / 2, _COLUMNS)
    if len(lines) == 1 or max(map(cell_len, lines)) <= _COLUMNS:
        return ["\n".join(lines)]
    count = max(2, math.ceil(cell_len(text) / (2 * _COLUMNS - _PUNCTUATION_WORTH)))
    return [screen for part in _break(text, count // 2 / count) for screen in _screens(part)]


def _break(text: str, share: float, widest: float = math.inf) -> list[str]:
    """In two, near that share of the text, and with neither part over `widest` if that can be done."""
    total = cell_len(text)

    def cost(place: int) -> tuple[bool, float]:
        width, after_punctuation = cell_len(text[:place]), bool(regex.match(r"\p{Term}", text[place - 1]))
        too_wide = max(width, cell_len(text[place:].lstrip())) > widest
        return too_wide, abs(width - share * total) - _PUNCTUATION_WORTH * after_punctuation

    starts = (found.start() for found in regex.finditer(r"\X", text) if found.start())
    places = [at for at in starts if text[at] == " " or (count_unspaced(text[at]) and text[at - 1] != " ")]
    if not places:
        return [text]
    best = min(places, key=cost)
    return [text[:best], text[best:].lstrip()]


def _times(cue: Segment, decimal_mark: str) -> str:
    def clock(seconds: float) -> str:
        whole, thousandths = divmod(round(seconds * 1000), 1000)
        return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{thousandths:03}"

    return f"{clock(cue['start'])} --> {clock(cue['end'])}"
