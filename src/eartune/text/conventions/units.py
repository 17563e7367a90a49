"""Units after a number: 500mg, 500 mg or 500 milligrams."""

from functools import partial

import regex

from eartune.text.conventions.aspect import Aspect, Style
from eartune.text.conventions.numbers import CARDINAL, SPELLED, SYMBOL, UNIT_NAMES

_SYMBOL_OF = {written: symbol for symbol, name in UNIT_NAMES.items() for written in (symbol.lower(), name)}
_DIGITS = r"(?<![\w.,])\d+(?:[.,]\d+)*"
_QUANTITY = regex.compile(rf"(?i)(?:(?P<number>{_DIGITS}) ?|\b(?P<number>{CARDINAL}) )(?P<unit>{SYMBOL}|{SPELLED})")
_EXACTLY_ONE = regex.compile(rf"(?i)(?<!(?:{CARDINAL}|point|(?:hundred|thousand) and)[ -])(?:1|one)(?![\d.,])")


def _write(style: str, text: str) -> str:
    def rewrite(found: regex.Match[str]) -> str:
        number, unit = found["number"], found["unit"]
        if not (symbol := _SYMBOL_OF.get(unit.lower().removesuffix("s").replace("tre", "ter"))):
            return found[0]
        was_symbol = unit.lower() == symbol.lower()
        if style != "spelled":
            gap = "" if style == "joined" and number[-1].isdigit() else " "
            return f"{number}{gap}{unit if was_symbol else symbol}"
        ending = "" if symbol.endswith("Hz") or _EXACTLY_ONE.match(text, found.start()) else "s"
        return f"{number} {UNIT_NAMES[symbol] + ending if was_symbol else unit}"

    return _QUANTITY.sub(rewrite, text)


_NUMBER = rf"(?i)(?:{_DIGITS}|\b{CARDINAL})"
UNITS = Aspect(
    "units",
    {
        "joined": Style("units joined, as in 5mg", rf"(?i){_DIGITS}{SYMBOL}", partial(_write, "joined")),
        "spaced": Style("units after a space, as in 5 mg", rf"{_NUMBER} {SYMBOL}", partial(_write, "spaced")),
        "spelled": Style("units spelled out", rf"{_NUMBER} {SPELLED}", partial(_write, "spelled")),
    },
)
