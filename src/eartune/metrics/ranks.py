"""Ranks with ties, under any weighting of the rows."""

import numpy as np


class Ties:
    """Rows in order of a value, with equal values gathered in one level."""

    def __init__(self, values: np.ndarray) -> None:
        distinct, self.level = np.unique(values, return_inverse=True)
        self._levels = len(distinct)

    def totals(self, weights: np.ndarray) -> np.ndarray:
        """From (weightings, rows) to the weight at each level, lowest first."""
        return np.stack([np.bincount(self.level, row, self._levels) for row in weights])

    def ranks(self, weights: np.ndarray) -> np.ndarray:
        return midpoints(self.totals(weights))[:, self.level]


def midpoints(totals: np.ndarray) -> np.ndarray:
    """The weight below each level, plus half of its own."""
    return totals.cumsum(axis=1) - totals / 2


def percentiles(values: np.ndarray) -> np.ndarray:
    """Ranks from 0 to 1. They put two systems on one scale, so that a permutation test can swap their outputs."""
    return Ties(values).ranks(np.ones((1, len(values))))[0] / len(values)
