"""Tell errors of formatting ("15217" for "one five two one seven") from errors of hearing."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby

from rapidfuzz.distance import Levenshtein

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
    said_owner, heard_owner = ([index for index, token in enumerate(side) for _ in token] for side in (said, heard))
    edits = Levenshtein.editops("".join(said), "".join(heard)).as_list()
    return max(
        len({said_owner[position] for kind, position, _ in edits if kind != "insert"}),
        len({heard_owner[position] for kind, _, position in edits if kind != "delete"}),
    )
