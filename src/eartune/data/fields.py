"""Gives the fields of a manifest row their types, whether they came from JSON or from a spreadsheet."""

import ast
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
_CHANNEL_OF_NAME = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1}
_LIST_OR_OBJECT = re.compile(r"""\s*(\[\s*["'\[\]{(\d]|\{\s*["'}])""")
# As Excel and Google Sheets write them in English, German, French and Spanish, and as LibreOffice does.
_SPREADSHEET_ERROR = re.compile(
    r"#(¿?(NAME|NOM|NOMBRE)\?|¡?(VALUE|WERT|VALEUR|VALOR|REF|BEZUG|DIV/0|NUM|ZAHL|NULL|SPILL|CALC|ERROR)!|N/[AD]|NV)"
    r"|Err:\d{3}"
)
_QWEN_MARK = "<asr_text>"
_QWEN_PREFIX = re.compile(rf"\s*language\s([\w\s,-]{{1,40}}){_QWEN_MARK}")
_CONTROL_TOKEN = re.compile(rf"<\|[^\s|<>]{{1,40}}\|>|{_QWEN_MARK}")


def as_text(value: Any) -> str:
    """A label or a name as it was written: 0 is "0", and true is "true"."""
    return value if isinstance(value, str) else orjson.dumps(value, default=str).decode()


def is_set(flag: Any) -> bool:
    """NeMo's `_skipme` is a boolean, a number or the reason."""
    return flag.strip().lower() not in ("", "0", "false") if isinstance(flag, str) else bool(flag)


def structured(value: Any) -> Any:
    """A table holds a list as JSON, or as Python wrote it. Other text, such as "[noise]", stays text."""
    if not isinstance(value, str) or not _LIST_OR_OBJECT.match(value):
        return value
    text = value.replace("\xa0", " ").strip()
    try:
        return orjson.loads(text) if "'" not in text.partition('"')[0] else ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return value


def split_language(text: str) -> tuple[str, str | None]:
    """Qwen3-ASR's "language English<asr_text>yes" as its words and its language. "None" is an unknown one."""
    if not (prefix := _QWEN_PREFIX.match(text)):
        return text, None
    return text[prefix.end() :].strip(), None if prefix[1].strip() == "None" else prefix[1]


def refuse_spreadsheet_error(field: str, value: Any) -> None:
    if isinstance(value, str) and _SPREADSHEET_ERROR.fullmatch(value):
        raise EartuneError(
            f"the {field} is {value}, which a spreadsheet writes for a formula that failed. Type it again, after a ' "
            "if it starts with -, + or =."
        )


def require_transcript(text: str) -> None:
    """Refuse what programs write around words."""
    if isinstance(structured(text), list | dict):
        fix = "Give each segment a row, put several references in answers, or name a --task that has such targets."
        raise EartuneError(f"the text {text!r:.60} is a list or an object, not a transcript. {fix}")
    if token := _CONTROL_TOKEN.search(text):
        raise EartuneError(f"the text holds {token[0]}, which is a model's control token and not speech. Remove it.")


def coerce_text(row: Row) -> None:
    text = row.get("text", "")
    if type(text) is not str:
        row["text"] = None if text is None or text != text else _scalar("text", text)
    elif text:
        if _QWEN_MARK in text:
            text, language = split_language(text)
            row["lang"] = row.get("lang") or language
        if text[:1] in "#E":
            refuse_spreadsheet_error("text", text)
        # Text that was pasted from a page has no-break spaces, which a model would learn to write.
        row["text"] = text.replace("\xa0", " ")
    for field in _OPTIONAL_TEXT:
        if field not in row:
            continue
        value = row[field]
        if value is None or value == "":
            del row[field]
        elif type(value) is str:
            if value[0] in "#E":
                refuse_spreadsheet_error(field, value)
            row[field] = value.strip() if field in _NAMES else value
        elif field != "label" or not isinstance(value, list | dict):
            row[field] = _scalar(field, value)


def coerce_slice(row: Row) -> tuple[float, float | None, int | None]:
    """The clip's offset, duration and channel. Without an offset it is the whole file, whatever is declared."""
    sliced = row.get("offset") not in (None, "")
    if not sliced and "offset" in row and row.get("end") not in (None, ""):
        raise EartuneError("the segment has an end but no start. Fill it in, with 0 if that is meant.")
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
    """A number picks a channel, as does a side of a call. Any other word, such as "phone", is metadata."""
    channel = row.get("channel")
    if isinstance(channel, str | float):
        name = str(channel).strip().lower().removesuffix(".0")
        if (channel := int(name) if re.fullmatch(r"[0-9]{1,4}", name) else _CHANNEL_OF_NAME.get(name)) is not None:
            row["channel"] = channel
    return channel if type(channel) is int else None
