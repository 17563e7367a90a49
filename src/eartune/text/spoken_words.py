"""The English words for written signs."""

import re

MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)

# The unit, and its hundredth in the singular and the plural.
CURRENCIES = {
    "$": ("dollar", "cent", "cents"),
    "€": ("euro", "cent", "cents"),
    "£": ("pound", "penny", "pence"),
    "₹": ("rupee", "paisa", "paise"),
    "¥": ("yen", "sen", "sen"),
}
SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion"}

# A plural adds an s to the name, unless it is in `PLURALS`.
UNITS = {
    **{"%": "percent", "°": "degree", "°C": "degree Celsius", "°F": "degree Fahrenheit"},
    **{"℃": "degree Celsius", "℉": "degree Fahrenheit", "µm": "micrometer", "μm": "micrometer", "㎡": "square meter"},
    **{"kg": "kilogram", "g": "gram", "mg": "milligram", "mcg": "microgram", "µg": "microgram", "μg": "microgram"},
    **{"ng": "nanogram", "lb": "pound", "lbs": "pound", "oz": "ounce", "tsp": "teaspoon", "tbsp": "tablespoon"},
    **{"L": "liter", "l": "liter", "dL": "deciliter", "dl": "deciliter", "mL": "milliliter", "ml": "milliliter"},
    **{"km": "kilometer", "m": "meter", "cm": "centimeter", "mm": "millimeter", "nm": "nanometer"},
    **{"mi": "mile", "ft": "foot", "m²": "square meter", "mph": "mile per hour", "kph": "kilometer per hour"},
    **{"h": "hour", "hr": "hour", "hrs": "hour", "min": "minute", "mins": "minute", "sec": "second", "s": "second"},
    **{"ms": "millisecond", "Hz": "hertz", "kHz": "kilohertz", "MHz": "megahertz", "GHz": "gigahertz"},
    **{"kB": "kilobyte", "KB": "kilobyte", "MB": "megabyte", "GB": "gigabyte", "TB": "terabyte", "dB": "decibel"},
    **{"V": "volt", "W": "watt", "kW": "kilowatt", "kWh": "kilowatt hour", "kcal": "kilocalorie"},
    **{"mmol": "millimole", "mEq": "milliequivalent", "IU": "international unit", "mmHg": "millimeter of mercury"},
    **{"bpm": "beat per minute", "rpm": "revolution per minute", "units": "unit"},
}
PLURALS = {
    **{name: name for name in ("percent", "hertz", "kilohertz", "megahertz", "gigahertz", "yen")},
    **{"foot": "feet", "half": "halves", "degree Celsius": "degrees Celsius"},
    **{"degree Fahrenheit": "degrees Fahrenheit", "millimeter of mercury": "millimeters of mercury"},
    **{"mile per hour": "miles per hour", "kilometer per hour": "kilometers per hour"},
    **{"beat per minute": "beats per minute", "revolution per minute": "revolutions per minute"},
}

TITLES = {"Dr": "Doctor", "Mr": "Mister", "Mrs": "Missus", "Ms": "Miz", "Prof": "Professor"}
ABBREVIATIONS = {"e.g.": "for example", "i.e.": "that is", "vs.": "versus", "vs": "versus", "approx.": "approximately"}
SYMBOLS = {
    **{"&": "and", "+": "plus", "=": "equals", "@": "at", "%": "percent", "±": "plus or minus", "×": "times"},
    **{"<": "less than", ">": "more than", "≤": "at most", "≥": "at least", "#": "hash", "_": "underscore"},
}
ADDRESS_SIGNS = {".": "dot", "@": "at", "/": "slash", "-": "dash", "_": "underscore", ":": "colon", "+": "plus"}
ROMAN_NUMERALS = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII")
# Without one of these before it, "IV" is letters.
NUMBERED_NOUNS = ("type", "stage", "phase", "class", "grade", "level", "part", "chapter", "factor", "schedule", "war")


def is_english(language: str | None) -> bool:
    """Whether these words apply. Text of no stated language counts as English."""
    return language is None or re.match(r"(?i)(en|eng|english)(?![a-z])", language.strip()) is not None
