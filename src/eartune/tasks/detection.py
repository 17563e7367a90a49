"""Two labels, ranked by the model's log-odds, so that the score does not depend on a threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from eartune.core.errors import EartuneError, UsageError, suggest
from eartune.metrics.detection import detection_metrics
from eartune.metrics.ranks import percentiles
from eartune.tasks.cells import as_number, structured
from eartune.tasks.classification import Classification
from eartune.tasks.task import Measurement, Row, for_each_row
from eartune.text.labels import phrase

# Spoof and bona fide are left out: published systems disagree on which of them a high score means.
_POSITIVE = frozenset(("1", "yes", "true", "positive", "present", "target"))
_NEGATIVE = frozenset(("0", "no", "not", "non", "false", "negative", "absent", "nontarget", "none", "other"))


@dataclass(frozen=True)
class Detection(Classification):
    """`positive` is the label that a high `label_score` stands for."""

    name = "detection"
    metric_names = ("eer", "auc", *Classification.metric_names)

    positive: str | None = None

    def measure(self, references: list[str], outputs: list[str], rows: Sequence[Row]) -> Measurement:
        negative, positive = self._sides(references, rows)
        generated = super().measure(references, outputs, rows)
        warnings = generated.warnings
        if any(row.get("label_score") not in (None, "") or row.get("scores") for row in rows):
            scores = np.array(for_each_row(lambda row: _log_odds(row, negative, positive), rows))
        else:
            match = cache(self.matcher(references).match)
            scores = np.array([(match(output) == positive) - (match(output) == negative) for output in outputs])
            warnings = [*warnings, "No row has label_score or scores, so EER and AUC rest on generated labels alone."]
        is_positive = np.array([label == positive for label in references])
        ranks = percentiles(scores)
        return Measurement(
            [*detection_metrics(is_positive, scores), *generated.metrics],
            "log_odds",
            scores,
            np.where(is_positive, 1 - ranks, ranks),
            generated.settings,
            generated.details | {"positive": positive},
            warnings,
        )

    def _sides(self, references: list[str], rows: Sequence[Row]) -> tuple[str, str]:
        labels = sorted(set(references))
        if len(labels) != 2:
            raise EartuneError(
                f"Detection needs rows of exactly two labels, and {self.target_field!r} holds {len(labels)}: "
                f"{', '.join(map(repr, labels[:5]))}. Check --target-field, or use --task classification."
            )
        first, second = labels
        if self.positive is not None:
            if self.positive not in labels:
                raise UsageError(f"--positive {self.positive!r} is not a label. {suggest(self.positive, labels)}")
            return (first, second) if second == self.positive else (second, first)
        # With a score for each label the choice changes neither EER nor AUC. With one number, it inverts them.
        if _leaning(first) == _leaning(second) and any(row.get("label_score") is not None for row in rows):
            raise EartuneError(f"A high label_score could mean {first!r} or {second!r}. Say which with --positive.")
        return (second, first) if _leaning(first) > _leaning(second) else (first, second)


def _leaning(label: str) -> int:
    opening = "".join(phrase(label)[:1])
    return (opening in _POSITIVE) - (opening in _NEGATIVE)


def _log_odds(row: Row, negative: str, positive: str) -> float:
    if row.get("label_score") not in (None, ""):
        return as_number(row["label_score"])
    scores = structured(row.get("scores"))
    if not isinstance(scores, dict) or not {negative, positive} <= scores.keys():
        raise EartuneError(f"The row needs label_score, or scores for {negative!r} and {positive!r}, as others have.")
    return as_number(as_number(scores[positive]) - as_number(scores[negative]))
