"""Word, character and mixed error rates."""

from collections.abc import Callable, Sequence

import numpy as np
from rapidfuzz.distance import Levenshtein

from eartune.metrics.metric import Metric, from_sums


def error_rate(name: str, errors: np.ndarray, lengths: np.ndarray) -> Metric:
    # Text written for silence has no reference words to divide by, and must still count.
    rate = from_sums(lambda sums: 100 * sums[:, 0] / np.maximum(sums[:, 1], 1))
    statistics = np.column_stack([errors, lengths])
    return Metric(name, statistics, rate, higher_is_better=False, bounds=(0, np.inf), trials=int(lengths.sum()))


def distance_rate(
    name: str, references: Sequence[str], hypotheses: Sequence[str], split: Callable[[str], Sequence[str]]
) -> Metric:
    """An error rate without the kinds of error, which is several times as fast."""
    errors = np.fromiter(map(Levenshtein.distance, map(split, references), map(split, hypotheses)), int)
    return error_rate(name, errors, np.fromiter(map(len, map(split, references)), int))
