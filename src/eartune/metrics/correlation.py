"""Pearson, Spearman and mean absolute error."""

import numpy as np

from eartune.metrics.metric import Metric, Reducer, from_sums, in_chunks, ratio
from eartune.metrics.ranks import Ties, percentiles


def regression_metrics(expected: np.ndarray, given: np.ndarray) -> list[Metric]:
    x, y = standardize(expected), standardize(given)
    ones = np.ones(len(x))
    misses = np.column_stack([np.abs(expected - given), ones])
    return [
        Metric("pearson", np.column_stack([ones, x, y, x * x, y * y, x * y]), from_sums(_pearson), bounds=(-1, 1)),
        Metric("spearman", np.column_stack([x, percentiles(given)]), _spearman, bounds=(-1, 1)),
        Metric("mae", misses, ratio(1), higher_is_better=False, bounds=(0, np.inf)),
    ]


def standardize(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / values.std() if np.ptp(values) else np.zeros(len(values))


def _pearson(sums: np.ndarray) -> np.ndarray:
    x, y, xx, yy, xy = sums[:, 1:].T / sums[:, 0]
    spread_x, spread_y = xx - x * x, yy - y * y
    # A model that always gives one number tells nothing, which is a correlation of 0. Constant references have none.
    correlation = np.where(spread_y > 1e-12 * yy, (xy - x * y) / np.sqrt(spread_x * spread_y), 0)
    return np.where(spread_x > 1e-12 * xx, np.clip(correlation, -1, 1), np.nan)


def _spearman(statistics: np.ndarray, groups: np.ndarray, count: int) -> Reducer:
    sides = [Ties(column) for column in statistics.T]

    def estimate(weights: np.ndarray) -> np.ndarray:
        rows = weights[:, groups]
        x, y = (ties.ranks(rows) for ties in sides)
        return _pearson(np.column_stack([(rows * term).sum(axis=1) for term in (1, x, y, x * x, y * y, x * y)]))

    return in_chunks(estimate, len(groups))
