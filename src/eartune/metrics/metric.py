"""What every metric is: statistics for each row, and a way to reduce any weighting of them to one number.

Rows are gathered into groups, and a weighting gives each group a count. A bootstrap sample, a breakdown and a
permutation test are all just weightings, so each is written once for all metrics.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np

Reducer = Callable[[np.ndarray], np.ndarray]
# (statistics, each row's group, number of groups) -> a function from (weightings, groups) to (weightings,)
Estimator = Callable[[np.ndarray, np.ndarray, int], Reducer]

_CELLS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Metric:
    """`trials` is set for a percentage of that many countable things, such as words or rows."""

    name: str
    statistics: np.ndarray
    estimator: Estimator
    higher_is_better: bool = True
    bounds: tuple[float, float] = (0.0, 100.0)
    trials: float | None = None

    def weighted(self, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """One value for each row of `weights`; NaN where the metric is undefined."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.estimator(self.statistics, groups, weights.shape[1])(weights)

    def value(self) -> float:
        return float(self.weighted(np.zeros(len(self.statistics), dtype=int), np.ones((1, 1)))[0])


def from_sums(reduce: Reducer) -> Estimator:
    """For a metric that depends only on the sums of its statistics' columns."""

    def prepare(statistics: np.ndarray, groups: np.ndarray, count: int) -> Reducer:
        sums = np.column_stack([np.bincount(groups, column, count) for column in statistics.T])
        return lambda weights: reduce(weights @ sums)

    return prepare


def from_tallies(reduce: Reducer, width: int) -> Estimator:
    """As `from_sums`, where each row lists the columns that it adds one to, so that memory does not grow with width."""

    def prepare(statistics: np.ndarray, groups: np.ndarray, count: int) -> Reducer:
        cells = np.repeat(groups, [len(row) for row in statistics]) * width + np.fromiter(chain(*statistics), int)
        sums = np.bincount(cells, minlength=count * width).reshape(count, width).astype(float)
        return in_chunks(lambda weights: reduce(weights @ sums), width)

    return prepare


def in_chunks(reduce: Reducer, width: int) -> Reducer:
    """Bound the memory of a reducer that needs `width` numbers for each weighting."""
    step = max(1, _CELLS_AT_ONCE // max(width, 1))
    return lambda weights: np.concatenate([reduce(weights[at : at + step]) for at in range(0, len(weights), step)])


def ratio(scale: float = 100.0) -> Estimator:
    """The sum of the first column over the sum of the second."""
    return from_sums(lambda sums: scale * sums[:, 0] / sums[:, 1])


def percentage(name: str, shares: np.ndarray) -> Metric:
    """The mean of a figure that is between 0 and 1 for each row."""
    return Metric(name, np.column_stack([shares, np.ones(len(shares))]), ratio(), trials=len(shares))
