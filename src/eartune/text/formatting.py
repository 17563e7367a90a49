"""Tell errors of formatting ("15217" for "one five two one seven") from errors of hearing."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

from rapidfuzz.distance import Editops, Levenshtein

from eartune.text.align import align_tokens
from eartune.text.normalizers import get_normalizer
from eartune.text.scripts import mixed_tokens


def count_misheard(reference: Sequence[str], hypothesis: Sequence[str]) -> int:
    """The token errors that remain when case, punctuation, spacing and English number style are forgiven."""
    misheard = 0
    for equal, group in groupby(align_tokens(reference, hypothesis), lambda step: step[0] == "equal"):
        if not equal:
            _, said, heard = zip(*group, strict=True)
            misheard += min(len(said), _tokens_that_differ(_plain(" ".join(said)), _plain(" ".join(heard))))
    return misheard


@lru_cache(maxsize=1 << 14)
def _plain(text: str) -> tuple[str, ...]:
    text = get_normalizer("default")(text)
    # Whisper's rules delete marks, so they see only text that has none.
    if text.isascii():
        text = get_normalizer("english")(text) or text
        # They also read the letter O as zero, and leave a lone 1 as a word.
        text = re.sub(r"\d", r" \g<0> ", re.sub(r"\bone\b", "1", text)).replace("0", "o")
    return tuple(mixed_tokens(text))


def _tokens_that_differ(said: Sequence[str], heard: Sequence[str]) -> int:
    """Align letters with the spaces gone, and count the tokens that an edit touches."""
    edits = Levenshtein.editops("".join(said), "".join(heard))
    return max(_touched(said, edits), _touched(heard, edits.inverse()))


def _touched(tokens: Sequence[str], edits: Editops) -> int:
    owners = [*(index for index, token in enumerate(tokens) for _ in token), -1]
    # A letter put between two tokens is counted from the other side, where it has an owner.
    places = ((edit.tag, edit.src_pos) for edit in edits)
    return len({owners[at] for kind, at in places if kind != "insert" or owners[at - 1] == owners[at] >= 0})
