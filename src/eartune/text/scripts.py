"""What counts as one token. Scripts that put no spaces between words are counted by character."""

from collections.abc import Iterable
from functools import cache
from typing import Literal

import regex

Unit = Literal["word", "character", "mixed"]

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# A stray name in another script should not change a corpus's metric.
_STRAY_SHARE = 0.02


@cache
def _pattern(source: str) -> regex.Pattern[str]:
    return regex.compile(source)


def count_unspaced(text: str) -> int:
    return 0 if text.isascii() else sum(map(len, _pattern(f"[{_UNSPACED}]+").findall(text)))


def mixed_tokens(text: str) -> list[str]:
    """Characters of unspaced scripts, and words of all others."""
    return text.split() if text.isascii() else _pattern(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+").findall(text)


def join_tokens(tokens: Iterable[str]) -> str:
    return _pattern(f"(?<=[{_UNSPACED}]) (?=[{_UNSPACED}])").sub("", " ".join(tokens))


def unit_for(texts: list[str]) -> Unit:
    unspaced = sum(map(count_unspaced, texts))
    share = unspaced and unspaced / sum(len(mixed_tokens(text)) for text in texts)
    return "word" if share < _STRAY_SHARE else "character" if share > 1 - _STRAY_SHARE else "mixed"


def has_script(text: str, *scripts: str) -> bool:
    return _pattern("|".join(rf"\p{{{script}}}" for script in scripts)).search(text) is not None
