"""Draft tokens for speculative decoding. The model checks each one, so they change the speed and never the answer.

Tokens are held as the characters of a string, which Python searches far faster than a list.
"""

from collections.abc import Iterable
from itertools import cycle, islice

# Stands before an answer's first token. It is above every vocabulary.
START = chr(0x10FFFF)
# The more tokens match, the more are proposed. A few repeat in any text, so only more count as a loop.
_MATCHES, _SHORTEST_LOOP = (16, 8, 4, 2, 1), 4


def as_characters(tokens: Iterable[int]) -> str:
    return "".join(map(chr, tokens))


def propose(tokens: list[int], draft: str, most: int) -> list[int]:
    """What followed the last few `tokens` in the draft, or earlier in the answer itself."""
    written = START + as_characters(tokens)
    for length in _MATCHES:
        ending, count = written[-length:], min(most, 2 * length)
        if (found := draft.find(ending)) >= 0:
            return list(map(ord, draft[found + len(ending) : found + len(ending) + count]))
        if length >= _SHORTEST_LOOP and (found := written.rfind(ending, 0, -1)) >= 0:
            return list(map(ord, islice(cycle(written[found + len(ending) :]), count)))
    return []
