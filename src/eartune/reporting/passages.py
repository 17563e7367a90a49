"""A row's three texts as the page shows them: whole if they are short, or else the same stretches of each."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from eartune.results.types import RowChange
from eartune.text.align import align_words
from eartune.text.scripts import join_tokens, mixed_tokens

_WHOLE_CHARACTERS = 500
_WORDS_AROUND, _WORDS_SHOWN = 5, 90
# A model that loops adds words, or letters, without end.
_LONGEST_RUN, _LONGEST_WORD = 20, 60


class _Word(NamedTuple):
    """`place` is the number of reference words before it."""

    place: int
    operation: str
    said: str
    heard: str


@dataclass(frozen=True)
class Phrase:
    """Words in a row with one operation of the alignment. `left_out` more follow, of which `errors` are wrong."""

    operation: str
    said: str = ""
    heard: str = ""
    left_out: int = 0
    errors: int = 0


def passages(entry: RowChange, group: str, normalizer: str | None, lost: Collection[str]) -> dict[str, list[Phrase]]:
    """`group` is why the row is shown. Only a transcript has a `normalizer`, and one right word for each place."""
    texts = {"reference": entry["reference"], "baseline": entry["baseline"], "tuned": entry["tuned"]}
    aligned = {side: _align(entry["reference"], text, normalizer or "none") for side, text in texts.items()}
    if max(map(len, texts.values())) > _WHOLE_CHARACTERS:
        shown = _around(_telling_places(aligned["baseline"], aligned["tuned"], group, lost))
        return {side: _excerpt(words if normalizer else _unmarked(words), shown) for side, words in aligned.items()}
    return {
        side: _phrases(aligned[side]) if normalizer and side != "reference" else _as_written(text)
        for side, text in texts.items()
    }


def _align(reference: str, output: str, normalizer: str) -> list[_Word]:
    words, place = [], 0
    for operation, said, heard in align_words(reference, output, normalizer):
        words.append(_Word(place, operation, said, heard))
        place += len(mixed_tokens(said))
    return words


def _telling_places(baseline: list[_Word], tuned: list[_Word], group: str, lost: Collection[str]) -> list[int]:
    """Where the row shows why it is in its group, the most telling first."""
    own, other = (baseline, tuned) if group == "improved" else (tuned, baseline)
    errors = [word for word in own if word.operation != "equal"]
    # An added word has the place of the next one, which may be right.
    shared = {(word.place, bool(word.said)) for word in other if word.operation != "equal" and group != "worst"}
    alone = [word for word in errors if (word.place, bool(word.said)) not in shared]
    one_of_each = {word.said: word for word in reversed(alone) if word.said in lost}
    return [word.place for word in [*one_of_each.values(), *(alone or errors)]] or [0]


def _around(places: Iterable[int]) -> set[int]:
    shown: set[int] = set()
    for place in places:
        if len(shown) < _WORDS_SHOWN:
            shown.update(range(place - _WORDS_AROUND, place + _WORDS_AROUND + 1))
    return shown


def _unmarked(words: list[_Word]) -> list[_Word]:
    return [word._replace(operation="plain") for word in words if word.heard]


def _as_written(text: str) -> list[Phrase]:
    return [Phrase("plain", heard=text)] if text.strip() else []


def _excerpt(words: list[_Word], shown: set[int]) -> list[Phrase]:
    phrases = []
    for is_shown, run in groupby(words, key=lambda word: word.place in shown):
        stretch = list(run)
        errors = sum(word.operation not in ("equal", "plain") for word in stretch)
        phrases += _phrases(stretch) if is_shown else [Phrase("plain", left_out=len(stretch), errors=errors)]
    return phrases


def _phrases(words: list[_Word]) -> list[Phrase]:
    """A run of one kind of error reads better as a phrase than as a mark on every word."""
    phrases = []
    for (operation, added), run in groupby(words, key=lambda word: (word.operation, not word.said)):
        whole = list(run)
        kept = whole[:_LONGEST_RUN] if added else whole
        said, heard = _join(word.said for word in kept), _join(word.heard for word in kept)
        phrases.append(Phrase(operation, said, heard, left_out=len(whole) - len(kept)))
    return phrases


def _join(words: Iterable[str]) -> str:
    return join_tokens(word if len(word) <= _LONGEST_WORD else f"{word[:_LONGEST_WORD]}…" for word in words if word)
