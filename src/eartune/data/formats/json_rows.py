"""JSON lines, JSON arrays, and objects that are printed over several lines."""

import json
import re
from collections.abc import Iterable
from typing import Any

import orjson

from eartune.audio.decode import AUDIO_SUFFIXES
from eartune.core.errors import EartuneError
from eartune.core.files import StrPath
from eartune.data.formats.lines import MOST_CHARACTERS, NumberedRows

# Python and pandas write NaN for a missing value, which orjson refuses.
_DECODER = json.JSONDecoder(parse_constant=lambda _: None)
_BETWEEN_ROWS = re.compile(r"[\s,]*")
_MOST_LEVELS = 100
_AUDIO_NAME = re.compile(rf"({'|'.join(map(re.escape, AUDIO_SUFFIXES))})\b", re.IGNORECASE)
_NOT_A_ROW = 'a row must be a JSON object, such as {"audio_filepath": "a.wav", "text": "yes"}.'


def read_json_lines(lines: Iterable[str]) -> NumberedRows:
    for number, line in enumerate(lines, 1):
        try:
            row = _parse_line(line)
        except (ValueError, TypeError, RecursionError) as error:
            if not line.isspace():
                yield number, EartuneError(f"{_describe(error)} Each line must be one JSON object.")
        else:
            yield number, row if type(row) is dict else EartuneError(_NOT_A_ROW)


def _parse_line(line: str) -> Any:
    try:
        row = orjson.loads(line)
    except orjson.JSONDecodeError:
        return _storable(_DECODER.decode(line.strip().lstrip("\ufeff").removesuffix(",")))
    could_be_too_deep = len(line) > 2 * _MOST_LEVELS and line.count("[") + line.count("{") > _MOST_LEVELS
    return _storable(row) if could_be_too_deep else row


def read_json_document(lines: Iterable[str], path: StrPath) -> NumberedRows:
    """Rows are numbered by the line on which they start, or counted where they share a line."""
    text = _join(lines, path).rstrip()
    position = counted = number = 0
    line = 1
    if text.lstrip().startswith("["):
        if not text.endswith("]"):
            raise EartuneError("the JSON array does not end with ]. The file may be cut short.", path)
        position, text = text.index("[") + 1, text[:-1]
    while (position := _BETWEEN_ROWS.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", counted, position)
        counted, number = position, max(line, number + 1)
        try:
            row, position = _DECODER.raw_decode(text, position)
            row = _storable(row)
        except (ValueError, TypeError, RecursionError) as error:
            raise EartuneError(_describe(error), path, getattr(error, "lineno", line)) from None
        yield number, row if type(row) is dict else EartuneError(_NOT_A_ROW)


def _join(lines: Iterable[str], path: StrPath) -> str:
    kept, size = [], 0
    for line in lines:
        kept.append(line)
        size += len(line)
        if size > MOST_CHARACTERS:
            raise EartuneError("a JSON array may hold 512 MB at most. Write one row on each line instead.", path)
    return "".join(kept)


def _storable(row: Any) -> Any:
    """Deep nesting, huge numbers and half of a surrogate pair all parse, but could never be written or tokenized."""
    level = [row]
    for _ in range(_MOST_LEVELS + 1):
        inner: list[Any] = []
        for value in level:
            if isinstance(value, dict):
                orjson.dumps(list(value))
                inner += value.values()
            elif isinstance(value, list):
                inner += value
            elif isinstance(value, str) and not value.isascii() and _AUDIO_NAME.search(value):
                # This is how Python holds a file name that is not UTF-8.
                value.encode(errors="surrogateescape")
            else:
                orjson.dumps(value)
        if not (level := inner):
            return row
    raise RecursionError


def _describe(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return f"the row has lists or objects nested over {_MOST_LEVELS} deep. Flatten them."
    cause = (
        f"{error.msg.removesuffix(' at')} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
    )
    return f"this is not valid JSON ({cause})."
