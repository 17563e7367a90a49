"""Precision, recall and F1 over a closed set of labels, for one label a row or several."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from eartune.metrics.metric import Metric, from_sums, from_tallies


class ClassCounts:
    """For each label, how often it was expected, how often given, and how often both."""

    def __init__(
        self, labels: Sequence[str], expected: Sequence[Collection[str]], given: Sequence[Collection[str]]
    ) -> None:
        self._labels = labels
        self._width = 3 * len(labels)
        column = {label: 3 * index for index, label in enumerate(labels)}
        rows = (
            (
                *(column[label] for label in wanted),
                *(column[label] + 1 for label in got),
                *(column[label] + 2 for label in got if label in wanted),
            )
            for wanted, got in zip(expected, given, strict=True)
        )
        self._tallies = np.fromiter(rows, dtype=object)

    def macro_f1(self) -> Metric:
        def reduce(sums: np.ndarray) -> np.ndarray:
            return _mean_ratio(2 * sums[:, 2::3], sums[:, 0::3] + sums[:, 1::3])

        return Metric("macro_f1", self._tallies, from_tallies(reduce, self._width), trials=len(self._tallies))

    def unweighted_accuracy(self) -> Metric:
        mean_recall = from_tallies(lambda sums: _mean_ratio(sums[:, 2::3], sums[:, 0::3]), self._width)
        return Metric("unweighted_accuracy", self._tallies, mean_recall, trials=len(self._tallies))

    def by_label(self) -> dict[str, Any]:
        columns = np.array([column for row in self._tallies for column in row], dtype=int)
        counts = np.bincount(columns, minlength=self._width).reshape(-1, 3).tolist()
        return {
            label: {
                "rows": expected,
                "precision": 100 * hits / max(given, 1),
                "recall": 100 * hits / max(expected, 1),
                "f1": 200 * hits / max(expected + given, 1),
            }
            for label, (expected, given, hits) in zip(self._labels, counts, strict=True)
        }


def micro_f1(hits: np.ndarray, mistakes: np.ndarray) -> Metric:
    """`mistakes` counts each row's missed and spurious labels."""
    f1 = from_sums(lambda sums: 200 * sums[:, 0] / (2 * sums[:, 0] + sums[:, 1]))
    return Metric("micro_f1", np.column_stack([hits, mistakes]), f1, trials=int(hits.sum() + mistakes.sum()))


def _mean_ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """The mean over the labels that occur."""
    return 100 * (above / np.maximum(below, 1)).sum(axis=1) / (below > 0).sum(axis=1)
