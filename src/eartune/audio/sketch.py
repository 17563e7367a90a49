"""A few of a clip's soundprint codes: enough to know it again in another format, and far too few to hear it."""

from typing import NamedTuple

import numpy as np

from eartune.audio.soundprint import QUERY_STRIDE, Soundprint, find_codes

CODES = 32
# Two takes of one word can differ in under a fifth of their bits. Clips of over a second never agree so well.
_ERRORS_OF_SHORT, _ERRORS_OF_LONG, _HOPS_OF_LONG = 0.15, 0.22, 125
_FEWEST_CODES_COMPARED = 8


class Sketch(NamedTuple):
    """The codes of frames that lie `step` hops apart. Past the clip's end they are 0, like digital silence."""

    step: int
    codes: np.ndarray


def sketch(query: Soundprint) -> Sketch:
    stride = -(-len(query.codes) // CODES)
    codes = query.codes[::stride, 0]
    return Sketch(stride * QUERY_STRIDE, np.pad(codes, (0, CODES - len(codes))))


class SketchIndex:
    """`steps` and `codes` have a row for each sketch."""

    def __init__(self, steps: np.ndarray, codes: np.ndarray) -> None:
        self._steps, self._codes = steps, codes
        self._places = codes.ravel().argsort()[np.count_nonzero(codes == 0) :]
        self._sorted = codes.ravel()[self._places]

    def holds(self, query: Soundprint) -> bool:
        """Whether a sketched clip is in the query, which has a code for every hop, or the query is part of one."""
        frames, entries = find_codes(self._sorted, query.codes)
        numbers, columns = np.divmod(self._places[entries], CODES)
        numbers, starts = np.unique([numbers, frames - columns * self._steps[numbers]], axis=1)
        hops = starts[:, None] + self._steps[numbers, None] * np.arange(CODES)
        known, heard = self._codes[numbers], query.codes[:, 0].take(hops, mode="clip")
        compared = (hops >= 0) & (hops < len(query.codes)) & (known != 0) & (heard != 0)
        counts, errors = compared.sum(axis=1), (np.bitwise_count(known ^ heard) * compared).sum(axis=1)
        # Most of the shorter of the two, since neighbouring segments and other takes agree for a moment.
        possible = np.minimum((known != 0).sum(axis=1), len(query.codes) / self._steps[numbers])
        enough = counts >= np.maximum(_FEWEST_CODES_COMPARED, 0.7 * possible)
        allowed = np.where(counts * self._steps[numbers] < _HOPS_OF_LONG, _ERRORS_OF_SHORT, _ERRORS_OF_LONG)
        return bool((enough & (errors <= allowed * 32 * counts)).any())
