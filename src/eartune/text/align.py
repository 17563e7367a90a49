"""Edit distance between a reference and a hypothesis: the counts, and the alignment behind them."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Literal

from rapidfuzz.distance import Levenshtein

from eartune.core.errors import EartuneError
from eartune.text.normalizers import get_normalizer
from eartune.text.scripts import mixed_tokens, unit_for

Operation = Literal["equal", "substitute", "delete", "insert"]
Step = tuple[Operation, str, str]

# Aligners that fill a whole table need memory that grows with the square of this. It is about two hours of speech.
MAX_TABLE_WORDS = 20_000


def count_edits(reference: Sequence[str], hypothesis: Sequence[str]) -> tuple[int, int, int]:
    """Substitutions, deletions and insertions."""
    if reference == hypothesis:
        return 0, 0, 0
    kinds = [edit[0] for edit in Levenshtein.editops(reference, hypothesis).as_list()]
    return kinds.count("replace"), kinds.count("delete"), kinds.count("insert")


def count_edits_merging_compounds(reference: Sequence[str], hypothesis: Sequence[str]) -> tuple[int, int, int]:
    """As `count_edits`, where "white paper" matches "whitepaper"."""
    import kaldialign

    check_table_size(reference, hypothesis)
    counts = kaldialign.edit_distance(reference, hypothesis, merge_compounds=True)
    return int(counts["sub"]), int(counts["del"]), int(counts["ins"])


def check_table_size(*texts: Sequence[object]) -> None:
    if (longest := max(map(len, texts))) > MAX_TABLE_WORDS:
        raise EartuneError(
            f"A text has {longest:,} words, and this alignment takes at most {MAX_TABLE_WORDS:,}. "
            "Cut the recording into shorter rows."
        )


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
    if not normalize.merge_compounds:
        return align_tokens(said, heard)

    import kaldialign

    check_table_size(said, heard)
    pairs = kaldialign.align(said, heard, "", merge_compounds=True)
    return [_step(left, right, left.replace(" ", "") == right.replace(" ", "")) for left, right in pairs]


def _step(said: str, heard: str, equal: bool) -> Step:
    return ("equal" if equal else "insert" if not said else "delete" if not heard else "substitute"), said, heard
