"""Numbers in digits or in words, and the commas in long ones."""

import regex

from eartune.text.conventions.aspect import Aspect, Style
from eartune.text.spoken_words import UNITS

# Symbols of one letter are left out, since after a number they are as often a spelled letter.
_SYMBOLS = ("mg", "mcg", "kg", "ml", "mm", "cm", "km", "oz", "mmol", "kW", "Hz", "kHz", "MHz", "GHz", "MB", "GB")
UNIT_NAMES = {symbol: UNITS[symbol] for symbol in _SYMBOLS}
# A rate, such as mg/kg, is left as it is. Case is ignored, except where it makes another unit, as in megabits.
SYMBOL = rf"(?!(?-i:Mb|Gb|mM|mHz)\b)(?:{'|'.join(UNIT_NAMES)})(?![\w/])"
SPELLED = rf"(?:{'|'.join(UNIT_NAMES.values()).replace('ter', 't(?:er|re)')})s?(?![\w/])"

_DIGITS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905
ONES = "|".join(_DIGITS[1:])
TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_TEENS = "ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
_SCALE = "hundred|thousand|million|billion"
_EARLY = "first|second|third|fourth|fifth|sixth|seventh|eighth|ninth"
_LATE = "tenth|eleventh|twelfth|(?:thir|four|fif|six|seven|eigh|nine)teenth|twentieth|thirtieth"
_SMALL = rf"(?:zero|{ONES}|{TENS}|{_TEENS})\b"
CARDINAL = rf"(?:{_SMALL}|(?:{_SCALE})\b)"
# "Twenty second" may be a day or a length of time, and is taken as an ordinal only before "of" or at the end.
_ORDINAL = rf"(?:(?:{TENS})[ -](?!second (?!of\b))(?:{_EARLY})|(?!first|second|third)(?:{_EARLY})|{_LATE})\b"
_RUN = (
    rf"(?:{_SMALL}|a (?:{_SCALE})\b)"
    rf"(?:[ -](?!{_ORDINAL})(?:{CARDINAL}|oh\b|(?<=(?:{_SCALE}) )and {_SMALL}|point (?:zero|oh|{ONES})\b))*"
)
# On its own in a sentence, "one" is as often a pronoun, which no convention writes as a digit.
_PRONOUN = rf"(?:one\b(?![ -](?:{CARDINAL}|oh\b|point\b|{SYMBOL}|{SPELLED}))(?!(?<=^\W*one)\W*$))"
_IN_WORDS = rf"(?i)(?<![\w'’])(?:{_ORDINAL}|(?!{_PRONOUN}){_RUN})(?!['’]\w)"
# Only a part of "half a million" or "one hundred and fifth" is found as a number, so such text stays in words.
_PARTLY_FOUND = rf"(?i)\b(?:half|quarter(?: of)?)(?: a)? (?:{_SCALE})\b|\b(?:{_SCALE}) (?:and )?(?:{_ORDINAL}|first\b)"
# Digits inside a name, such as B12 or COVID-19, are spelling.
_IN_DIGITS = r"(?<![\w.,]|\p{L}-)\d+(?:[.,]\d+)*"
# What can be read aloud in one way only. 1990 and 250 cannot, and nor can a price, a time or a range.
_ONE_READING = regex.compile(
    r"(?<![^\s(\"“])(?P<number>[1-9]?\d(?:\.\d{0,3}[1-9](?!\w))?|[1-9]00|[1-9]\d?,?000)"
    r"(?P<ordinal>st|nd|rd|th)?(?=[.,;:!?)\"”]*(?:\s|$))"
)
_GROUPED = r"(?<![\d.,])\d{1,3}(?:,\d{2,3})*,\d{3}(?!,?\d)"
# Other long numbers may be codes, which take no commas.
_ROUND = r"(?<![\w.,])[1-9]\d{1,12}000(?!\w|[.,]\d)"


def _to_digits(found: regex.Match[str]) -> str:
    from text_to_num import alpha2digit

    words = regex.sub(r"\boh\b", "zero", regex.sub(r"^a ", "one ", found[0].lower())).replace("-", " ").split()
    if set(words) <= set(_DIGITS):
        # Two digits may be two numbers, as in "two five milligram tablets". More are a code.
        return ("" if len(words) > 2 else " ").join(str(_DIGITS.index(word)) for word in words)
    if "point" in words and words[-1] in _SCALE.split("|"):
        return f"{alpha2digit(' '.join(words[:-1]), 'en', 0)} {found[0][-len(words[-1]) :]}"
    return regex.sub(r"^(1[5-9]|20) (\d\d)$", r"\1\2", alpha2digit(" ".join(words), "en", 0))


def _in_digits(text: str) -> str:
    return text if regex.search(_PARTLY_FOUND, text) else regex.sub(_IN_WORDS, _to_digits, text)


def _to_words(found: regex.Match[str]) -> str:
    from num2words import num2words

    kind = "ordinal" if found["ordinal"] else "cardinal"
    return num2words(found["number"].replace(",", ""), to=kind).replace("-", " ")


NUMBERS = Aspect(
    "numbers",
    {
        "digits": Style("numbers in digits", _IN_DIGITS, _in_digits),
        "words": Style("numbers in words", _IN_WORDS, lambda text: _ONE_READING.sub(_to_words, text)),
    },
)

SEPARATORS = Aspect(
    "separators",
    {
        "commas": Style(
            "commas in long numbers", _GROUPED, lambda text: regex.sub(_ROUND, lambda n: f"{int(n[0]):,}", text)
        ),
        "none": Style(
            "no commas in numbers", _ROUND, lambda text: regex.sub(_GROUPED, lambda n: n[0].replace(",", ""), text)
        ),
    },
)
