"""Two labels, ranked by the model's log-odds, so that the score does not depend on a threshold."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from eartune.core.errors import EartuneError, UsageError, suggest
from eartune.data.fields import structured
from eartune.metrics.curves import det_curve
from eartune.metrics.detection import detection_metrics
from eartune.metrics.ranks import percentiles
from eartune.tasks.cells import as_number
from eartune.tasks.classification import Classification, label_scores
from eartune.tasks.task import Measurement, Row, for_each_row
from eartune.text.labels import phrase

# Spoof and bona fide are left out: published systems disagree on which of them a high score means.
_POSITIVE = frozenset(("1", "yes", "true", "positive", "present", "target"))
_NEGATIVE = frozenset(("0", "no", "not", "non", "false", "negative", "absent", "nontarget", "none", "other"))
# A mean sign of this size says that nine in ten of a label's outputs are on one side of 0.
_CLEAR_LEANING = 0.8


@dataclass(frozen=True)
class Detection(Classification):
    """`positive` is the label that a high `label_score` stands for."""

    name = "detection"
    metric_names = ("eer", "auc", *Classification.metric_names)
    published_gain = "EER 30.7 to 0.6 on one benchmark (ASVspoof 2019 LA)"

    positive: str | None = None

    def measure(self, references: list[str], outputs: list[str], rows: Sequence[Row]) -> Measurement:
        negative, positive = self.sides(references)
        generated = super().measure(references, outputs, rows)
        warnings = generated.warnings
        match = cache(self.matcher(references).match)
        said = np.array([(match(output) == positive) - (match(output) == negative) for output in outputs])
        if scored := _positive_by_scores(negative, positive, rows):
            # `label_score` adds nothing to `scores` then, except which label its maker took as positive.
            rows = [{"scores": row["scores"]} for row in rows]
            if self.positive is None and scored == negative:
                negative, positive, said = positive, negative, -said
        # With a score for each label the choice changes neither EER nor AUC. With one number, it inverts them.
        if self.positive is None and _leaning(negative) == _leaning(positive) and any(map(_has_label_score, rows)):
            negative, positive = _sides_by_outputs(negative, positive, said, rows)
            warnings = [*warnings, f"A high label_score is taken to mean {positive!r}, as it does in the outputs."]
        if any(_has_label_score(row) or row.get("scores") for row in rows):
            scores = np.array(for_each_row(lambda row: _log_odds(row, negative, positive), rows))
        else:
            scores = said.astype(float)
            warnings = [*warnings, "No row has label_score or scores, so EER and AUC rest on generated labels alone."]
        is_positive = np.array([label == positive for label in references])
        ranks = percentiles(scores)
        return Measurement(
            [*detection_metrics(is_positive, scores), *generated.metrics],
            "log_odds",
            scores,
            np.where(is_positive, 1 - ranks, ranks),
            generated.settings,
            generated.details | {"positive": positive, "det": det_curve(is_positive, scores)},
            warnings,
        )

    def with_positive(self, labels: Sequence[str]) -> Self:
        return replace(self, positive=self.sides(labels)[1])

    def count_trials(self, targets: Sequence[str], metric: str) -> float:
        if metric not in ("eer", "auc"):
            return len(targets)
        # Both kinds of error count alike, so the rarer label decides.
        return 4 / sum(1 / count for count in Counter(targets).values())

    def sides(self, references: Iterable[str]) -> tuple[str, str]:
        """The negative label and the positive one."""
        labels = sorted(set(references))
        if len(labels) != 2:
            raise EartuneError(
                f"Detection needs rows of exactly two labels, and {self.target_field!r} holds {len(labels)}: "
                f"{', '.join(map(repr, labels[:5]))}. Check --target-field, or use --task classification."
            )
        first, second = labels
        if self.positive is not None:
            if self.positive not in labels:
                raise UsageError(f"The positive {self.positive!r} is not a label. {suggest(self.positive, labels)}")
            return (first, second) if second == self.positive else (second, first)
        return (second, first) if _leaning(first) > _leaning(second) else (first, second)


def _positive_by_scores(first: str, second: str, rows: Sequence[Row]) -> str | None:
    """The label whose log-odds `label_score` holds, if on every row it is the difference of the `scores`."""
    if not all(map(_has_label_score, rows)) or not label_scores(rows, {first, second}):
        return None
    stated = np.array(for_each_row(lambda row: as_number(row["label_score"]), rows))
    derived = for_each_row(lambda row: _log_odds({"scores": row["scores"]}, first, second), rows)
    return second if np.allclose(stated, derived) else first if np.allclose(-stated, derived) else None


def _sides_by_outputs(first: str, second: str, said: np.ndarray, rows: Sequence[Row]) -> tuple[str, str]:
    """Log-odds are above 0 where a model writes the positive label. `said` is -1 for `first` and 1 for `second`.

    References have no say, because they would turn a system that is worse than chance into a good one.
    """
    signs = np.sign(for_each_row(lambda row: as_number(row["label_score"]) if _has_label_score(row) else 0, rows))
    leanings = [signs[said == side].mean() if (said == side).any() else 0 for side in (-1, 1)]
    if min(leanings) > -_CLEAR_LEANING or max(leanings) < _CLEAR_LEANING:
        raise EartuneError(f"A high label_score could mean {first!r} or {second!r}. Say which with --positive.")
    return (first, second) if leanings[1] > 0 else (second, first)


def _has_label_score(row: Row) -> bool:
    return row.get("label_score") not in (None, "")


def _leaning(label: str) -> int:
    opening = "".join(phrase(label)[:1])
    return (opening in _POSITIVE) - (opening in _NEGATIVE)


def _log_odds(row: Row, negative: str, positive: str) -> float:
    if _has_label_score(row):
        return as_number(row["label_score"])
    scores = structured(row.get("scores"))
    if not isinstance(scores, dict) or not {negative, positive} <= scores.keys():
        raise EartuneError(f"The row needs label_score, or scores for {negative!r} and {positive!r}, as others have.")
    return as_number(as_number(scores[positive]) - as_number(scores[negative]))
