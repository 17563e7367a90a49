"""Edit distance between a reference and a hypothesis: the counts, and the alignment behind them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, zip_longest
from typing import Any, Literal

import numpy as np
from rapidfuzz.distance import Levenshtein

from eartune.text.normalizers import get_normalizer
from eartune.text.scripts import mixed_tokens, unit_for

Operation = Literal["equal", "substitute", "delete", "insert"]
Step = tuple[Operation, str, str]

# The largest table that an aligner may fill: a thousand words against a thousand.
_MOST_CELLS = 1_000_000
# A longer pair of texts is cut once in every other stretch of this many words.
_STRETCH = 200


def count_edits(reference: Sequence[str], hypothesis: Sequence[str]) -> tuple[int, int, int]:
    """Substitutions, deletions and insertions."""
    if reference == hypothesis:
        return 0, 0, 0
    kinds = [edit[0] for edit in Levenshtein.editops(reference, hypothesis).as_list()]
    return kinds.count("replace"), kinds.count("delete"), kinds.count("insert")


def count_edits_merging_compounds(reference: Sequence[str], hypothesis: Sequence[str]) -> tuple[int, int, int]:
    """As `count_edits`, where "white paper" matches "whitepaper"."""
    import kaldialign

    counts = [
        kaldialign.edit_distance(reference[said], hypothesis[heard], merge_compounds=True)
        for said, heard in short_spans(reference, hypothesis)
    ]
    substituted, deleted, inserted = (sum(int(each[kind]) for each in counts) for kind in ("sub", "del", "ins"))
    return substituted, deleted, inserted


def short_spans(reference: Sequence[Any], hypothesis: Sequence[Any]) -> Iterator[tuple[slice, slice]]:
    """Matching parts of two texts, for aligners whose memory grows with the product of the lengths.

    The cuts lie on the plain alignment, which needs little memory, and amid the words on which the texts agree most.
    """
    cuts = []
    if len(reference) * len(hypothesis) > _MOST_CELLS:
        kinds = np.array([kind for kind, _, _ in align_tokens(reference, hypothesis)])
        agreement = np.convolve(kinds == "equal", np.bartlett(20), "same")
        said, heard = np.cumsum(kinds != "insert"), np.cumsum(kinds != "delete")
        for start in range(_STRETCH, len(kinds) - _STRETCH, 2 * _STRETCH):
            before = start + agreement[start : start + _STRETCH].argmax() - 1
            cuts.append((said[before], heard[before]))
    for (top, left), (bottom, right) in pairwise([(0, 0), *cuts, (len(reference), len(hypothesis))]):
        yield slice(top, bottom), slice(left, right)


def align_tokens(reference: Sequence[str], hypothesis: Sequence[str]) -> list[Step]:
    """The missing side of a deletion or an insertion is the empty string."""
    return [
        _step(said, heard, block.tag == "equal")
        for block in Levenshtein.opcodes(reference, hypothesis)
        for said, heard in zip_longest(
            reference[block.src_start : block.src_end], hypothesis[block.dest_start : block.dest_end], fillvalue=""
        )
    ]


def align_words(reference: str, hypothesis: str, normalizer: str = "default") -> list[Step]:
    """Align two texts as the score does: normalized, and by character where the script has no spaces."""
    normalize = get_normalizer(normalizer)
    reference, hypothesis = normalize(reference), normalize(hypothesis)
    split = str.split if unit_for([reference]) == "word" else mixed_tokens
    said, heard = split(reference), split(hypothesis)
    return (align_tokens_merging_compounds if normalize.merge_compounds else align_tokens)(said, heard)


def align_tokens_merging_compounds(reference: Sequence[str], hypothesis: Sequence[str]) -> list[Step]:
    import kaldialign

    return [
        _step(left, right, left.replace(" ", "") == right.replace(" ", ""))
        for said, heard in short_spans(reference, hypothesis)
        for left, right in kaldialign.align(reference[said], hypothesis[heard], "", merge_compounds=True)
    ]


def _step(said: str, heard: str, equal: bool) -> Step:
    return ("equal" if equal else "insert" if not said else "delete" if not heard else "substitute"), said, heard
