"""The Open ASR Leaderboard's English rules, stated as differences from Whisper's."""

import re
from collections.abc import Callable
from itertools import groupby

from whisper_normalizer.english import EnglishTextNormalizer

_MORE_FILLERS = "ah|aha|ahh|ahm|eh|ehehe|em|hm|huh|hum|mhum|uhm|uhuh|umm"
_TAKES_IS = "he|here|how|it|she|that|there|this|what|when|where|who|why"
_CLOSED_UP = r"\b(?:[ap] m|e (?:book|commerce|mail)|(?:hi|lo|sci|wi) fi|al right|how ever|t shirt|x ray)\b"
_RESPELLED = {"all right": "alright", "et cetera": "etc", "o k": "okay"}


def leaderboard_rules() -> Callable[[str], str]:
    rules = EnglishTextNormalizer(compat="whisper")
    numbers, spellings = rules.standardize_numbers, rules.standardize_spellings
    spellings.mapping |= {"ok": "okay", "kay": "okay", "etcetera": "etc"}
    rules.ignore_patterns += rf"|\b(?:{_MORE_FILLERS})\b"
    # Whisper reads every 's as "is", possessives included.
    rules.replacers = dict(
        (rf"\b({_TAKES_IS})'s\b", r"\1 is") if pattern == r"'s\b" else (pattern, replacement)
        for pattern, replacement in rules.replacers.items()
    )
    rules.standardize_numbers = lambda text: numbers(_close_compounds(text))
    rules.standardize_spellings = lambda text: _join_spelled_letters(spellings(text))
    return rules


def _close_compounds(text: str) -> str:
    text = re.sub(rf"\b(?:{'|'.join(_RESPELLED)})\b", lambda found: _RESPELLED[found[0]], " ".join(text.split()))
    return re.sub(_CLOSED_UP, lambda found: found[0].replace(" ", ""), text)


def _join_spelled_letters(text: str) -> str:
    pieces = []
    for spelled, group in groupby(text.split(), lambda word: len(word) == 1 and word.isalnum()):
        run = list(group)
        # "a" and "i" are words too, so a pair that holds one is not an acronym.
        acronym = spelled and (len(run) > 2 or {"a", "i"}.isdisjoint(run))
        pieces.append(("" if acronym else " ").join(run))
    return " ".join(pieces)
