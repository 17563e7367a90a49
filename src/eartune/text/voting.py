"""ROVER: line several transcripts up in slots, and keep each slot's most popular word."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from eartune.text.align import short_spans
from eartune.text.normalizers import Normalizer
from eartune.text.scripts import join_tokens, mixed_tokens

_NOTHING = 0
# NIST's costs: a substitution is cheaper than a deletion plus an insertion, but dearer than either.
_SUBSTITUTION, _GAP = 4, 3
_PAIR, _SKIP_SLOT, _NEW_SLOT = range(3)


class _Word(NamedTuple):
    key: str
    written: str


def vote(texts: Sequence[str], weights: Sequence[float], normalize: Normalizer) -> str:
    """Words are compared in normalized form, and come out as a system that voted for them wrote them."""
    words = [_words(text, normalize) for text in texts]
    vocabulary: dict[str, int] = {}
    systems = [[vocabulary.setdefault(word.key, len(vocabulary) + 1) for word in system] for system in words]
    # The transcript nearest to the others goes first and wins ties, so a looping system never does.
    remoteness = [
        sum(weight * Levenshtein.distance(system, other) for other, weight in zip(systems, weights, strict=True))
        for system in systems
    ]
    order = sorted(range(len(texts)), key=remoteness.__getitem__)
    backing = sum(weight for system, weight in zip(systems, weights, strict=True) if system == systems[order[0]])
    if 2 * backing > sum(weights):
        return texts[order[0]]

    slots = np.array(systems[order[0]], dtype=int)[:, None]
    for index in order[1:]:
        system, first_words = systems[index], [next(filter(None, slot)) for slot in slots.tolist()]
        slots = np.concatenate([_add_system(slots[old], system[new]) for old, new in short_spans(first_words, system)])
    support = (slots[:, :, None] == slots[:, None, :]) @ np.array([weights[index] for index in order], dtype=float)
    positions = np.cumsum(slots != _NOTHING, axis=0) - 1
    chosen = [
        words[order[column]][positions[slot, column]]
        for slot, column in enumerate(support.round(9).argmax(axis=1))
        if slots[slot, column] != _NOTHING
    ]
    keys = [vocabulary[word.key] for word in chosen]
    whole = [texts[index] for index in order if systems[index] == keys]
    return whole[0] if whole else join_tokens(word.written for word in chosen)


def agreement(voted: str, texts: Sequence[str], normalize: Normalizer) -> float:
    """From 0 to 1: the share of words on which a system matches the vote, averaged over the systems."""
    words = mixed_tokens(normalize(voted))
    return sum(Levenshtein.normalized_similarity(words, mixed_tokens(normalize(text))) for text in texts) / len(texts)


def _words(text: str, normalize: Normalizer) -> list[_Word]:
    # Whisper's rules work across words, so their output cannot be traced back to single written ones.
    if normalize.strips_marks:
        return [_Word(key, key) for key in mixed_tokens(normalize(text))]
    words = []
    for written in text.split():
        keys = mixed_tokens(normalize(written))
        words += [_Word(key, written if len(keys) == 1 else key) for key in keys]
    return words


def _add_system(slots: np.ndarray, system: list[int]) -> np.ndarray:
    """Add a column to a table of slots by systems, at the least cost summed over the systems already there."""
    said = slots != _NOTHING
    speakers = said.sum(axis=1)
    skip = _GAP * speakers
    skipped = np.concatenate([[0], skip.cumsum()])
    mismatch = _SUBSTITUTION * speakers + _GAP * (slots.shape[1] - speakers)
    moves = np.full((len(system) + 1, len(slots) + 1), _SKIP_SLOT, dtype=np.int8)
    cost = skipped
    for row, word in enumerate(system, 1):
        paired = cost[:-1] + mismatch - _SUBSTITUTION * (slots == word).sum(axis=1)
        entered = cost + _GAP * slots.shape[1]
        moves[row] = _NEW_SLOT
        moves[row, 1:][paired <= entered[1:]] = _PAIR
        np.minimum(entered[1:], paired, out=entered[1:])
        # A running minimum prices every run of skipped slots at once.
        cost = np.minimum.accumulate(entered - skipped) + skipped
        moves[row, cost < entered] = _SKIP_SLOT

    table, old, row, column = [], slots.tolist(), len(system), len(slots)
    while row or column:
        move = int(moves[row, column])
        row, column = row - (move != _SKIP_SLOT), column - (move != _NEW_SLOT)
        earlier = [_NOTHING] * slots.shape[1] if move == _NEW_SLOT else old[column]
        table.append([*earlier, _NOTHING if move == _SKIP_SLOT else system[row]])
    return np.array(table[::-1], dtype=int).reshape(-1, slots.shape[1] + 1)
