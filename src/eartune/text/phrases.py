"""Finds where the phrases of a long list stand in a text as it is written, so that they can be replaced."""

import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex

from eartune.text.scripts import mixed_tokens


class _Token(NamedTuple):
    text: str
    start: int
    end: int


class Phrases[T]:
    """Only whole words match. Case is ignored, except where capitals mean something, as in "US" or "mRNA"."""

    def __init__(self, values: Iterable[tuple[str, T]]) -> None:
        self._exact: dict[tuple[str, ...], T] = {}
        self._folded: dict[tuple[str, ...], T] = {}
        for phrase, value in values:
            words = tuple(token.text for token in _tokens(phrase))
            if phrase.isupper() or any(word[1:] != word[1:].lower() for word in words):
                self._exact.setdefault(words, value)
            else:
                self._folded.setdefault(tuple(map(str.lower, words)), value)
        self._longest = max(map(len, [*self._exact, *self._folded]), default=0)

    def find(self, text: str) -> Iterator[tuple[int, int, T]]:
        """Start, end and value, from the left and longest first. No two overlap."""
        tokens = _tokens(text) if self._longest else []
        words = tuple(token.text for token in tokens)
        folded = tuple(map(str.lower, words))
        free = 0
        for first in range(len(tokens)):
            for end in range(min(len(tokens), first + self._longest), first, -1):
                value = self._exact.get(words[first:end], self._folded.get(folded[first:end]))
                if value is not None and first >= free:
                    free = end
                    yield tokens[first].start, tokens[end - 1].end, value


def _tokens(text: str) -> list[_Token]:
    tokens = []
    for chunk in regex.finditer(r"\w+|\S", text):
        start = chunk.start()
        for piece in mixed_tokens(chunk[0]):
            plain = unicodedata.normalize("NFC", piece).replace("’", "'")
            tokens.append(_Token(plain, start, start := start + len(piece)))
    return tokens
