"""Named ways to put text in one form before it is compared."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import regex

from eartune.core.errors import UsageError, suggest

NORMALIZERS = ("default", "none", "english", "basic", "leaderboard")

# Full NFKC would also turn 10² into 102 and split Thai vowels, so only ligatures and width variants get it.
_PRESENTATION_FORMS = r"[\uFB00-\uFDFF\uFE70-\uFEFC\uFF00-\uFFEF]+"
# Joiners (U+200C, U+200D) are spelling in Persian and Indic scripts, so they are not listed.
_INVISIBLE = r"[\u00AD\u061C\u200E\u200F\u202A-\u202E\u2060\u2066-\u2069\uFEFF]"
_SILENT_PUNCTUATION = r"""(?x) [\p{P}\p{Cc}`\u200B]
    (?<! [%‰\#&@] )                     # these are read aloud
    (?<! \w ['׳״] (?=\w) )              # we're, were
    (?<! \d [.,:/٫] (?=\d) )            # 3.5, 35
    (?<! (?<![\w.-]) [-.] (?=\d) )      # -5, 5
"""


@dataclass(frozen=True)
class Normalizer:
    """`version` changes whenever the rules do, so that scores under different rules have different signatures."""

    name: str
    version: str
    apply: Callable[[str], str]
    merge_compounds: bool = False
    strips_marks: bool = False

    def __call__(self, text: str) -> str:
        text = self.apply(text)
        # The space is the only printable white space, so most texts need no costly splitting.
        return text.strip() if text.isprintable() and "  " not in text else " ".join(text.split())

    @property
    def signature(self) -> str:
        return f"{self.name}-{self.version}"


@cache
def get_normalizer(name: str = "default") -> Normalizer:
    if name not in NORMALIZERS:
        raise UsageError(f"There is no normalizer named {name!r}. {suggest(name, NORMALIZERS)}")
    if name == "default":
        return Normalizer(name, "1", _script_safe())
    if name == "none":
        return Normalizer(name, "1", compose)

    import whisper_normalizer
    from whisper_normalizer.basic import BasicTextNormalizer
    from whisper_normalizer.english import EnglishTextNormalizer

    from eartune.text.leaderboard import leaderboard_rules

    version = whisper_normalizer.__version__
    # The library's default has rules of its own, which published scores do not.
    english = partial(EnglishTextNormalizer, compat="whisper")
    rules = {"english": english, "basic": BasicTextNormalizer, "leaderboard": leaderboard_rules}[name]()
    # A model that loops on a digit can pass the longest number that Python parses, which stops Whisper's rules.
    endless = regex.compile(r"\d[\d,]{999}")

    def apply(text: str) -> str:
        return rules(endless.sub(r"\g<0> ", text))

    if name == "leaderboard":
        return Normalizer(name, f"1+{version}", apply, merge_compounds=True, strips_marks=True)
    return Normalizer(name, version, apply, strips_marks=True)


def compose(text: str) -> str:
    """NFC and NFD are the same text, so even the normalizer `none` does not tell them apart."""
    return unicodedata.normalize("NFC", text)


def _script_safe() -> Callable[[str], str]:
    """Drop case and silent punctuation. Every letter, mark, digit and symbol stays."""
    forms, invisible, punctuation = map(regex.compile, (_PRESENTATION_FORMS, _INVISIBLE, _SILENT_PUNCTUATION))

    def normalize(text: str) -> str:
        if not text.isascii():
            text = forms.sub(lambda found: unicodedata.normalize("NFKC", found[0]), invisible.sub("", text))
            # Python lowers İ to two code points, which no Turkish text holds.
            text = compose(text).replace("İ", "i").replace("’", "'").replace("ʼ", "'").replace("−", "-")
        return punctuation.sub(" ", text.lower())

    return normalize
