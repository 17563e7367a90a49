"""Equal error rate and area under the ROC curve."""

from collections.abc import Callable

import numpy as np

from eartune.metrics.metric import Estimator, Metric, Reducer, in_chunks
from eartune.metrics.ranks import Ties, midpoints, percentiles


def detection_metrics(positive: np.ndarray, scores: np.ndarray) -> list[Metric]:
    statistics = np.column_stack([positive, percentiles(scores)])
    # Both rates average the two classes, so the rarer class decides how much the data can say.
    trials = 4 / (1 / positive.sum() + 1 / (~positive).sum())
    return [
        Metric("eer", statistics, _from_distributions(_equal_error_rate), higher_is_better=False, trials=trials),
        Metric("auc", statistics, _from_distributions(_area_under_curve), trials=trials),
    ]


def _from_distributions(reduce: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Estimator:
    """For a metric of how the positive and the negative rows are spread over the score's levels."""

    def prepare(statistics: np.ndarray, groups: np.ndarray, count: int) -> Reducer:
        ties = Ties(statistics[:, 1])

        def estimate(weights: np.ndarray) -> np.ndarray:
            rows = weights[:, groups]
            positives, negatives = ties.totals(rows * statistics[:, 0]), ties.totals(rows * (1 - statistics[:, 0]))
            return 100 * reduce(*(side / side.sum(axis=1, keepdims=True) for side in (positives, negatives)))

        return in_chunks(estimate, len(groups))

    return prepare


def _area_under_curve(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    return np.clip((positives * midpoints(negatives)).sum(axis=1), 0, 1)


def _equal_error_rate(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """Where misses equal false alarms, on the straight line between the two nearest thresholds."""
    misses = positives.cumsum(axis=1)
    excess = misses - (1 - negatives.cumsum(axis=1))
    at = np.arange(len(misses)), (excess > -1e-12).argmax(axis=1)
    return np.clip(misses[at] - positives[at] * excess[at] / (positives[at] + negatives[at]), 0, 1)
