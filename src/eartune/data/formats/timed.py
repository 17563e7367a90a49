"""Recognises text with times in it, which is not read, so that a time is never taken for a word."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from eartune.core.errors import EartuneError
from eartune.core.files import StrPath

_FORMAT_OF_SUFFIX = {
    ".srt": "SRT subtitles",
    ".vtt": "WebVTT subtitles",
    ".ass": "ASS subtitles",
    ".textgrid": "a Praat TextGrid",
    ".eaf": "an ELAN file",
    ".stm": "an STM file",
    ".ctm": "a CTM file",
    ".phn": "TIMIT labels",
    ".wrd": "TIMIT labels",
}
_TIME, _CLOCK = r"\d+[.,]\d+", r"\d+:\d\d[\d:.,]{0,9}"
_FORMAT_OF_START = {
    "WebVTT subtitles": r"WEBVTT\b",
    "SRT subtitles": rf"\d+\n{_CLOCK} *-->",
    "a Praat TextGrid": r'File type = "ooTextFile',
    "an ELAN file": r"(<\?xml.*\n)?<ANNOTATION_DOCUMENT",
    "Audacity labels": r"\d[\d.,]*\t\d[\d.,]*(\t|$)",
    "a CTM file": rf"(;;.*\n)*\S+ [\dAB] {_TIME} {_TIME} ",
    "an STM file": rf"(;;.*\n)*\S+ [\dAB] \S+ {_TIME} {_TIME} ",
    "text with times": rf"{_TIME} +{_TIME} +\D|[\[(]{_CLOCK}[\])]|\[?{_CLOCK} *-->|{_CLOCK}\s(.*\n){{1,2}}{_CLOCK}\s",
}
_TWO_COUNTS = re.compile(r"(\d{1,18}) +(\d{1,18}) +\D")
# A tenth of a second. "1914 1918 was the war" is a transcript.
_LEAST_SAMPLES = 1600
LINES_TO_RECOGNISE = 20


def timed_suffix(path: StrPath) -> str | None:
    return _FORMAT_OF_SUFFIX.get(PurePath(PurePath(path).name.lower().removesuffix(".gz")).suffix)


def refuse_timed(path: StrPath, lines: Sequence[str] = ()) -> None:
    """By the file's suffix, or by its first lines."""
    if name := timed_suffix(path) or _timed_content(lines):
        raise EartuneError(
            f"this looks like {name}, and timed text is not read. Give a CSV with the columns audio, start, end and "
            "text, and a row for each segment.",
            path,
        )


def _timed_content(lines: Sequence[str]) -> str | None:
    filled = [line.strip()[:200] for line in lines[:LINES_TO_RECOGNISE] if line.strip()]
    head = "\n".join(filled)
    if name := next((name for name, start in _FORMAT_OF_START.items() if re.match(start, head)), None):
        return name
    spans = [(int(found[1]), int(found[2])) for found in map(_TWO_COUNTS.match, filled) if found]
    if spans and len(spans) == len(filled) and all(start < end for start, end in spans):
        start, end = spans[0]
        if len(spans) > 1 or start == 0 or end - start >= _LEAST_SAMPLES:
            return "TIMIT or HTK labels"
    return None
