"""Draws the rows of several data sets in given proportions."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from eartune.core.errors import EartuneError, UsageError


def parse_weighted(source: str) -> tuple[str, float | None]:
    """Split "a.json:0.6" into the path and the weight. A colon that is part of the path is left alone."""
    source = str(source)
    path, _, written = source.rpartition(":")
    if not path or Path(source).exists():
        return source, None
    try:
        weight = float(written)
    except ValueError:
        if not Path(path).exists():
            return source, None
        weight = math.nan
    if not 0 < weight < math.inf:
        raise UsageError(f"the weight in {source} must be a number above 0, such as {path}:0.6.")
    return path, weight


def blend_counts(sizes: Sequence[int], weights: Sequence[float | None], total: int) -> list[int]:
    """How many of `total` rows each set gives. Sets without a weight share what is left of 1, by their sizes."""
    if 0 in sizes:
        raise EartuneError(f"set {list(sizes).index(0) + 1} of the blend has no rows. Leave it out.")
    unweighted = sum(size for size, weight in zip(sizes, weights, strict=True) if weight is None)
    left = 1 - sum(weight or 0 for weight in weights)
    if unweighted and left < 1e-9:
        raise UsageError("the weights leave nothing for the sets that have none. Give every set a weight.")
    shares = np.array([weight or left * size / unweighted for size, weight in zip(sizes, weights, strict=True)])
    return np.diff(np.rint(shares.cumsum() / shares.sum() * total).astype(int), prepend=0).tolist()


def blend_indices(
    sizes: Sequence[int], weights: Sequence[float | None], seed: int, epoch: int, total: int | None = None
) -> np.ndarray:
    """One shuffled epoch of `sum(sizes)` rows, or of `total`, as indices into the concatenated sets.

    Each set is dealt like a deck that carries over between epochs, so no row comes again before all have come.
    """
    drawn, start = [np.empty(0, np.int64)], 0
    counts = blend_counts(sizes, weights, sum(sizes) if total is None else total)
    for number, (size, count) in enumerate(zip(sizes, counts, strict=True)):
        first, dealt = divmod(epoch * count, size)
        decks = range(first, first + (dealt + count) // size + 1)
        order = np.concatenate([seeded(seed, 1, number, deck).permutation(size) for deck in decks])
        drawn.append(start + order[dealt : dealt + count])
        start += size
    return seeded(seed, 0, epoch).permutation(np.concatenate(drawn))


def seeded(seed: int, *stream: int) -> np.random.Generator:
    return np.random.default_rng([seed % (1 << 64), *stream])
