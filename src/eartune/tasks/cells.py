"""Lists and numbers, whether a row holds them as JSON or as the text of a table's cell."""

import math
import re
from typing import Any

from eartune.core.errors import EartuneError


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
