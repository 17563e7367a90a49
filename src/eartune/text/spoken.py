"""What a voice should say for a written text. A capital that stands alone in the result is a letter's name."""

from collections.abc import Callable, Iterable
from functools import cache

import regex
from num2words import num2words

from eartune.text import spoken_words as words
from eartune.text.phrases import Phrases

type _Match = regex.Match[str]

_NUMBER = r"(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)"
_MONTH = "(?P<month>" + "|".join([*words.MONTHS, *(rf"{name[:3]}\.?" for name in words.MONTHS), r"Sept\.?"]) + ")"
_DAY = r"(?P<day>3[01]|[12]\d|0?[1-9])(?:st|nd|rd|th)?"
_YEAR = r"(?:1[1-9]|20)\d\d"
_LONGEST_CARDINAL = 15
# Capitals of this shape are said as a word: NASA, COVID, AIDS.
_SAYABLE = r"(?:[BCFGPST][LR]|S[CKMNPTW]|[CSTW]H|[^AEIOU])?(?:[AEIOUY]+[^AEIOUY]{1,2}(?=[AEIOUY]))*[AEIOUY]+" + (
    r"(?:[^AEIOUY]S?|[LMNRS][^AEIOUY]S?|C[HKT]|TH)?"
)


def spoken_form(text: str, language: str = "en", pronunciations: Phrases[str] | None = None) -> str:
    """The user's pronunciations come first. The other rules are English; in any other language the voice decides."""
    said = {start: (end, spoken) for start, end, spoken in pronunciations.find(text)} if pronunciations else {}
    # In a sentence of capitals, no word is an acronym.
    is_shouted = text.isupper() and len(regex.findall(r"\p{Lu}{2,}", text)) > 2 and regex.search(r"\p{Lu}{5}", text)
    pieces, done = [], 0
    for start, (end, spoken) in [*said.items(), (len(text), (len(text), ""))]:
        between = text[done:start].lower() if is_shouted else text[done:start]
        if words.is_english(language):
            # What follows decides whether a capital A is the article.
            between = _in_english(between, starts_text=not done, follows=text[start:])
        pieces += [between, spoken]
        done = end
    return regex.sub(r" (?=[.,;:!?)](?!\w))|(?<=\() ", "", " ".join("".join(pieces).split()))


def _in_english(text: str, starts_text: bool, follows: str) -> str:
    opening = r"(?:^\W*|[.!?:]\W+)" if starts_text else r"[.!?:]\W+"
    text = regex.sub(rf"(?<={opening})A(?= (?:\w\w|\d))", "a", text + follows)[: len(text)]
    text = regex.sub(r"(?<![\w'’.-])(?![aI] [aI]\b(?! \p{L}\b))[A-Za-z](?: [A-Za-z])+(?![\w'’-])", _capitals, text)
    for pattern, say in _rules():
        text = pattern.sub(say, text)
    return text


@cache
def _rules() -> list[tuple[regex.Pattern[str], Callable[[_Match], str]]]:
    """In the order in which they apply. Each leaves no digits in what it has read, so no later rule reads it again."""
    # A unit of one letter needs a space before it: "5G" and "the 90s" hold none.
    unit = (
        rf"(?P<unit>[ -]?{_any(name for name in words.UNITS if len(name) > 1 or name in '%°g')}| {_any(words.UNITS)})"
    )
    amount = rf"(?P<amount>{_NUMBER})(?:(?:[-–]| to )(?P<upto>{_NUMBER}))?"
    rules: list[tuple[str, Callable[[_Match], str]]] = [
        (r"(?:https?://|www\.)[\w./-]*\w|[\w.+-]+@[\w-]+(?:\.[\w-]+)+|\b[\w-]+\.(?:com|org|net|gov|edu)\b", _address),
        (rf"\b({_any(words.TITLES)})\.?(?= \p{{Lu}})", lambda found: words.TITLES[found[1]]),
        (rf"\b{_any(words.ABBREVIATIONS)}(?!\w)", lambda found: words.ABBREVIATIONS[found[0]]),
        (r"(?:\bNo\. ?|№ ?|#)(?=\d)", lambda _: "number "),
        (
            rf"(?<=\b(?i:{_any(words.NUMBERED_NOUNS)}) )(?:{_any(words.ROMAN_NUMERALS[1:])}|I(?! \p{{Ll}}))\b(?!')",
            _roman,
        ),
        (rf"\b(?P<year>{_YEAR})-(?P<month>0[1-9]|1[0-2])-{_DAY}\b", _date),
        (rf"\b{_DAY} (?:of )?{_MONTH}(?:,? (?P<year>{_YEAR}))?(?!\w)", _date),
        (rf"\b{_MONTH} {_DAY}(?:,? (?P<year>{_YEAR}))?\b(?![.:]\d)", _date),
        (r"\b\d\d?([/.-])\d\d?\1(?:19|20)\d\d\b|\b\d\d?/\d\d?/\d\d\b", _date_in_figures),
        (r"\b([01]?\d|2[0-4])(?::([0-5]\d))? ?([AaPp])(?:\.[Mm]\.|[Mm]\b)|\b([01]?\d|2[0-4]):([0-5]\d)\b", _time),
        (r"(?:\+\d{1,3}[ -])?(?:\(\d{3}\) ?|\b\d{3}[-. ])\d{3}[-. ]\d{4}\b|\b\d{3}-(?!\d\d00)\d{4}\b", _phone),
        (r"(?<![\w.,)%-])[-−](?=[$€£]?\.?\d)", lambda _: "minus "),
        (rf"(?P<sign>{_any(words.CURRENCIES)}) ?{amount}(?P<scale> (?:thousand|[mb]illion)|(?i:bn|[kmb]))?\b", _money),
        (rf"(?<![\w.,]){amount} ?(?P<sign>{_any(words.CURRENCIES)})(?P<scale>)", _money),
        (r"(?:\b(\d+) )?(?<![\d/.])([1-9])/(10|[2-9])(?![\d/])", _fraction),
        (rf"(?<=\d)/(?={_NUMBER})", lambda _: " over "),
        (rf"(?<![\w.,]){amount}{unit}(?:/(?P<per>\p{{L}}+²?))*(?!\w)", _measure),
        (r"\b(\d{1,3}(?:,\d{3})+|\d{1,15})(?:st|nd|rd|th)\b", lambda found: _words(found[1], "ordinal")),
        (r"\b(1[1-9]\d0|20\d0|[2-9]0)'?s\b", lambda found: regex.sub("y$", "ie", _bare_number(found[1])) + "s"),
        (rf"(?<![\w.-])({_NUMBER})[-–]({_NUMBER})(?![\w-])", _range),
        (r"\d+(?:\.\d+){2,}", lambda found: f" {' point '.join(map(_code, found[0].split('.')))} "),
        (rf"(?<!\w){_NUMBER}(?!\w|\.\d)", lambda found: _bare_number(found[0])),
        (r"\b(?:\p{Lu}\.){2,}", lambda found: " ".join(found[0][::2])),
        (r"(?:[\p{L}\p{M}\d]|(?<=\d)\.(?=\d))+", _token),
        (_any(words.SYMBOLS), lambda found: f" {words.SYMBOLS[found[0]]} "),
        (r"(?<=\w)[-/](?=\w)|(?<= )-(?=\w)|(?<=\w)-(?= )", lambda _: " "),
    ]
    return [(regex.compile(pattern), say) for pattern, say in rules]


def _any(choices: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(regex.escape, sorted(choices, key=len, reverse=True)))})"


def _capitals(found: _Match) -> str:
    return found[0].upper()


def _words(digits: str, kind: str = "cardinal") -> str:
    """As Americans say it, with no "and"."""
    return regex.sub(r",? and |, |-", " ", num2words(int(digits.replace(",", "")), to=kind))


def _digits(digits: str) -> str:
    return " ".join(map(_words, digits))


def _quantity(number: str) -> str:
    whole, point, decimals = number.replace(",", "").partition(".")
    said = _digits(whole) if len(whole) > _LONGEST_CARDINAL else whole and _words(whole)
    return f"{said} point {_digits(decimals)}".strip() if point else said


def _bare_number(number: str) -> str:
    """With no unit, a number may be a year, or a code that is read digit by digit."""
    if regex.fullmatch(_YEAR, number):
        return _words(number, "year")
    is_code = number.isdecimal() and (number.startswith("0") or (len(number) > 4 and not number.endswith("000")))
    return _digits(number) if is_code else _quantity(number)


def _code(number: str) -> str:
    return _digits(number) if len(number) > 2 and number.isdecimal() and number[-2:] != "00" else _bare_number(number)


def _counted(name: str, number: str) -> str:
    return name if number == "1" else words.PLURALS.get(name, f"{name}s")


def _amount(found: _Match) -> str:
    return " to ".join(_quantity(number) for number in found.group("amount", "upto") if number)


def _measure(found: _Match) -> str:
    name = words.UNITS[found["unit"].lstrip(" -")]
    # "a 5-mg tablet"
    name = name if found["unit"].startswith("-") else _counted(name, found["upto"] or found["amount"])
    return " per ".join([f"{_amount(found)} {name}", *(words.UNITS.get(per, per) for per in found.captures("per"))])


def _money(found: _Match) -> str:
    name, cent, cents = words.CURRENCIES[found["sign"]]
    if scale := (found["scale"] or "").strip().lower():
        return f"{_amount(found)} {words.SCALES.get(scale, scale)} {_counted(name, '')}"
    whole, _, part = found["amount"].partition(".")
    if found["upto"] or len(part) != 2:
        return f"{_amount(found)} {_counted(name, found['upto'] or found['amount'])}"
    said = [f"{_quantity(whole or '0')} {_counted(name, whole)}"] if whole.strip("0") or part == "00" else []
    return " and ".join(said if part == "00" else [*said, f"{_words(part)} {cent if part == '01' else cents}"])


def _date(found: _Match) -> str:
    month, day = found["month"], _words(found["day"], "ordinal")
    name = words.MONTHS[int(month) - 1] if month.isdigit() else next(m for m in words.MONTHS if m[:3] == month[:3])
    said = f"the {day} of {name}" if found.start("day") < found.start("month") else f"{name} {day}"
    if said.startswith("the") and found.string[: found.start()].lower().endswith("the "):
        said = said.removeprefix("the ")
    return f"{said}, {_words(found['year'], 'year')}" if found["year"] else said


def _date_in_figures(found: _Match) -> str:
    """Whether the day or the month comes first is unknown, so it is read as it stands."""
    *first, year = regex.findall(r"\d+", found[0])
    return " ".join([*map(_words, first), _bare_number(year)])


def _time(found: _Match) -> str:
    hour, minutes, half = found[1] or found[4], found[2] or found[5] or "00", found[3]
    if minutes == "00":
        past = "" if half else "o'clock" if 0 < int(hour) <= 12 else "hundred"
    else:
        past = f"oh {_words(minutes)}" if minutes.startswith("0") else _words(minutes)
    return " ".join(filter(None, [_words(hour), past, half and f"{half.upper()} M"]))


def _phone(found: _Match) -> str:
    return ("plus " if found[0].startswith("+") else "") + ", ".join(map(_digits, regex.findall(r"\d+", found[0])))


def _fraction(found: _Match) -> str:
    whole, above, below = found.groups()
    if int(above) >= int(below) or below == "10":
        return found[0]
    part = _counted({"2": "half", "4": "quarter"}.get(below) or _words(below, "ordinal"), above)
    return (f"{_quantity(whole)} and " if whole else "") + f"{_words(above)} {part}"


def _range(found: _Match) -> str:
    rises = float(found[1].replace(",", "")) < float(found[2].replace(",", "")) and not found[2].startswith("0")
    return (" to " if rises else " ").join(found.group(1, 2))


def _roman(found: _Match) -> str:
    return _words(str(words.ROMAN_NUMERALS.index(found[0]) + 1))


def _address(found: _Match) -> str:
    address = regex.sub(r"^www", "W W W", regex.sub(r"^https?://", "", found[0]))
    return "".join(f" {words.ADDRESS_SIGNS[sign]} " if sign in words.ADDRESS_SIGNS else sign for sign in address)


def _token(found: _Match) -> str:
    """Acronyms, and mixtures such as HbA1c, B12, mRNA and iPhone."""
    token = found[0]
    if token.isascii() and token.isalpha() and token[1:] == token[1:].lower():
        return token
    if regex.fullmatch(r"Ma?c\p{Lu}\p{Ll}+", token) or found.string.startswith(("'T", "’T"), found.end()):
        return token
    if plural := regex.fullmatch(r"(\p{Lu}{2,})s", token):
        return _letters(plural[1]) + "'s"
    parts = regex.findall(r"\d+(?:\.\d+)?|\p{Lu}+(?!\p{Ll}{3})(?=\p{Lu}|\P{Ll}|$)|\p{Lu}?[^\p{Lu}\d.]+|\p{Lu}", token)
    if len(parts) == 1 and not token.isupper() and not token.isdecimal():
        return token
    return " ".join(_code(part) if part[0].isdecimal() else _letters(part) for part in parts)


def _letters(part: str) -> str:
    if not part.isascii():
        return part
    is_word = len(part) > 3 and regex.fullmatch(_SAYABLE, part) if part.isupper() else len(part) > 2
    if is_word and regex.search("(?i)[aeiouy]", part):
        return part.lower() if part.isupper() else part
    return " ".join(part.upper())
