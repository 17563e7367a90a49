"""Lists and numbers, whether a row holds them as JSON or as the text of a table's cell."""

import ast
import math
import re
from typing import Any

import orjson

from eartune.core.errors import EartuneError


def structured(value: Any) -> Any:
    """A table holds a list as JSON, or as Python wrote it. Other text, such as "[noise]", stays text."""
    if not isinstance(value, str) or not re.match(r"""\s*(\[\s*["'\[\]{(\d]|\{\s*["'}])""", value):
        return value
    try:
        return orjson.loads(value) if "'" not in value.partition('"')[0] else ast.literal_eval(value.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return value


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def as_number(value: Any) -> float:
    """A decimal comma is read, unless it could be a thousands separator."""
    text = str(value).strip().replace("−", "-")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
        raise EartuneError(f"{text!r} could have a decimal comma or a thousands separator. Write it without the comma.")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if math.isnan(number):
        raise EartuneError(f"Expected a number, but found {value!r:.60}. Write it in digits, such as 2.5.")
    return number
