"""Carries a model's capitals and punctuation over onto labels that have none. No word is ever changed."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import regex

from eartune.text.align import align_tokens
from eartune.text.scripts import count_unspaced, join_tokens, mixed_tokens
from eartune.text.style import MARK, PUNCTUATION

_WORD = regex.compile(rf"(?s)([¿¡]*)(.*?)({MARK}*)[\p{{Pf}}\")]*")
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}$")
# A tag such as [noise] keeps its case, and leaves the capital to the word after it.
_TAG_OPENINGS = ("[", "<", "(")
# A few rows with a stray capital or mark do not give a set a style.
_STRAY_SHARE = 0.02


class Missing(NamedTuple):
    capitals: bool
    punctuation: bool


class _Word(NamedTuple):
    opening: str
    letters: str
    closing: str


def missing_from(labels: Sequence[str]) -> Missing:
    def lacks(pattern: str) -> bool:
        return sum(regex.search(pattern, label) is not None for label in labels) <= _STRAY_SHARE * len(labels)

    return Missing(lacks(r"\p{Lu}") and not lacks(r"\p{Ll}"), lacks(PUNCTUATION))


class Restyler:
    """`readings` are all of the model's transcripts. They show how it writes a word that it misheard in one."""

    def __init__(self, readings: Sequence[str]) -> None:
        forms: dict[str, Counter[str]] = defaultdict(Counter)
        for words in map(_words, readings):
            for before, word in pairwise(words):
                if not _SENTENCE_END.search(before.closing):
                    forms[word.letters.lower()][word.letters] += 1
        self._usual = {word: counts.most_common(1)[0][0] for word, counts in forms.items()}
        # A model that never writes a capital should not be given one after a full stop.
        self._is_cased = any(reading != reading.lower() for reading in readings)

    def restyle(self, label: str, reading: str, missing: Missing) -> str:
        own, read = _words(label), _words(reading)
        if not own or not read or _write(own) != label:
            return label
        heard, opens = self._match(own, read), not read[0].letters.islower()
        styled = []
        for word, other in zip(own, heard, strict=True):
            if missing.punctuation and not (word.opening or word.closing):
                word = word._replace(opening=other.opening, closing=other.closing)
            is_tag = word.letters.startswith(_TAG_OPENINGS)
            if missing.capitals and self._is_cased and word.letters.islower() and not is_tag:
                cased = other.letters or self._usual.get(word.letters, word.letters)
                cased = cased[:1].upper() + cased[1:] if opens else cased
                word = word._replace(letters=cased if cased.lower() == word.letters else word.letters)
            opens = bool(_SENTENCE_END.search(word.closing)) or (opens and is_tag)
            styled.append(word)
        return _write(styled)

    def _match(self, own: Sequence[_Word], read: Sequence[_Word]) -> list[_Word]:
        """For each of the label's words: the marks in its place, and its letters if the model heard it right."""
        matched: list[_Word] = []
        others, opens, last_equal = iter(read), True, -1
        for kind, _, _ in align_tokens(*([word.letters.lower() for word in words] for words in (own, read))):
            other = _Word("", "", "") if kind == "delete" else next(others)
            last_equal = len(matched) if kind == "equal" else last_equal
            if kind != "insert":
                # The capital that opens one of the model's sentences says nothing of the word.
                matched.append(other._replace(letters=other.letters if kind == "equal" and not opens else ""))
            opens = opens if kind == "delete" else bool(_SENTENCE_END.search(other.closing))
        # Wherever the model's last word fell, its last mark is the label's.
        last = max((at for at, word in enumerate(matched) if word.closing), default=None)
        if last is not None and last >= last_equal:
            matched[last] = matched[last]._replace(closing="")
        matched[-1] = matched[-1]._replace(closing=read[-1].closing)
        return matched


def _words(text: str) -> list[_Word]:
    words: list[_Word] = []
    for token in mixed_tokens(text):
        word = _Word(*_WORD.fullmatch(token).groups())
        if word.letters:
            words.append(word)
        elif words:
            words[-1] = words[-1]._replace(closing=words[-1].closing + word.closing)
    # A trailing-off is a sign of doubt, and no punctuation to learn.
    return [word._replace(closing="") if ".." in word.closing else word for word in words]


def _write(words: Sequence[_Word]) -> str:
    """No space follows a mark within a script that is written without spaces."""
    text = join_tokens(map("".join, words))
    return regex.sub(rf"(?<={MARK}) (?=(.))", lambda gap: "" if count_unspaced(gap[1]) else " ", text)
