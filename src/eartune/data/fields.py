"""Gives the fields of a manifest row their types, whether they came from JSON or from a spreadsheet."""

import re
from typing import Any

import orjson

from eartune.core.errors import EartuneError
from eartune.data.formats.lines import Row

_CLOCK = re.compile(
    r"(?:(\d{1,6}):(?=\d+:))?(?:(\d{1,6}):)?((?:\d++[.,]?\d*+|[.,]\d+)(?:e[-+]?\d+)?)\s*s?", re.IGNORECASE
)
_THOUSANDS_OR_DECIMAL = re.compile(r"[1-9]\d{0,2},\d{3}")
_MOST_SECONDS = 1e12
_NAMES = ("id", "speaker", "lang", "label")
_OPTIONAL_TEXT = (*_NAMES, "context", "system_prompt")


def as_text(value: Any) -> str:
    """A label or a name as it was written: 0 is "0", and true is "true"."""
    return value if isinstance(value, str) else orjson.dumps(value, default=str).decode()


def is_set(flag: Any) -> bool:
    """NeMo's `_skipme` is a boolean, a number or the reason."""
    return flag.strip().lower() not in ("", "0", "false") if isinstance(flag, str) else bool(flag)


def coerce_text(row: Row) -> None:
    text = row.get("text", "")
    if type(text) is not str:
        if text is not None:
            row["text"] = _scalar("text", text)
    elif "\xa0" in text:
        # Text that was pasted from a page has no-break spaces, which a model would learn to write.
        row["text"] = text.replace("\xa0", " ")
    for field in _OPTIONAL_TEXT:
        if field not in row:
            continue
        value = row[field]
        if value is None or value == "":
            del row[field]
        elif type(value) is str:
            row[field] = value.strip() if field in _NAMES else value
        elif field != "label" or not isinstance(value, list | dict):
            row[field] = _scalar(field, value)


def coerce_slice(row: Row) -> tuple[float, float | None, int | None]:
    """The clip's offset, duration and channel. Without an offset it is the whole file, whatever is declared."""
    sliced = row.get("offset") not in (None, "")
    duration = _seconds(row, "duration", sliced)
    offset = _seconds(row, "offset", sliced)
    if offset is not None and (end := _seconds(row, "end", sliced)) is not None:
        del row["end"]
        if duration is not None and abs(end - offset - duration) > 0.05:
            raise EartuneError(f"the duration {duration:g} is not the time from {offset:g} to {end:g}. Correct one.")
        duration = row["duration"] = round(end - offset, 6)
    if offset is not None and duration is not None and duration <= 0:
        raise EartuneError("the segment ends before it has begun. Correct its times.")
    return offset or 0.0, duration if sliced else None, _channel(row)


def _scalar(field: str, value: Any) -> str:
    if isinstance(value, list | dict | bytes):
        raise EartuneError(f"{field} must be text, not a {type(value).__name__}. Several references go in answers.")
    return as_text(value)


def _seconds(row: Row, field: str, decides_slice: bool) -> float | None:
    written: Any = row.get(field)
    if written is None or written == "":
        row.pop(field, None)
        return None
    seconds: Any = written
    if isinstance(written, str) and (clock := _CLOCK.fullmatch(written.strip())):
        # Any other duration is checked against its file, so a wrong reading of it could not go unseen.
        if decides_slice and _THOUSANDS_OR_DECIMAL.fullmatch(written):
            raise EartuneError(f"the comma in the {field} {written} could mark decimals or thousands. Use a point.")
        seconds = int(clock[1] or 0) * 3600 + int(clock[2] or 0) * 60 + float(clock[3].replace(",", "."))
    if type(seconds) not in (int, float) or not 0 <= seconds < _MOST_SECONDS:
        raise EartuneError(f"the {field} {written!r} is not a time. Give seconds, such as 2.5.")
    row[field] = seconds = float(seconds)
    return seconds


def _channel(row: Row) -> int | None:
    """Only a number picks a channel. A word, such as "phone", is metadata."""
    channel = row.get("channel")
    if isinstance(channel, str) and re.fullmatch(r"[0-9]{1,4}", channel):
        channel = row["channel"] = int(channel)
    return channel if type(channel) is int else None
