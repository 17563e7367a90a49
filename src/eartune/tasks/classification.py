"""One label for each recording."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar

import numpy as np

from eartune.core.records import Example
from eartune.data.fields import structured
from eartune.metrics.classes import ClassCounts
from eartune.metrics.metric import percentage
from eartune.tasks.cells import as_number
from eartune.tasks.labelled import LabelledTask, unparsed_report
from eartune.tasks.task import Measurement, Row, for_each_row

UNPARSED = "(unparsed)"
_LEAST_AGREEMENT = 0.9


class Classification(LabelledTask):
    name = "classification"
    usual_fields = ("label",)
    metric_names: ClassVar[tuple[str, ...]] = ("accuracy", "unweighted_accuracy", "macro_f1")
    scores_labels = True
    answer_form = "Reply with the label alone, spelled exactly as it is given."
    published_gain = (
        "accuracy up by 74% to 109% of itself for new labels on speech (SLURP, CommonLanguage, CREMA-D), by 19% to "
        "54% for other sounds (VocalSound, NSynth, ESC-50), and about half the errors from 94.8 (Speech Commands)"
    )

    def default_prompt(self, examples: Sequence[Example]) -> str:
        return f"Classify the audio.{self.offer(examples, 'Answer with one of')}"

    def measure(self, references: list[str], outputs: list[str], rows: Sequence[Row]) -> Measurement:
        scores = label_scores(rows, set(references))
        # The model may give a label that it knows and these rows lack.
        matcher = self.matcher([*references, *(scores[0] if scores and not self.labels else ())])
        given = list(map(cache(matcher.match), outputs))
        pairs = list(zip(references, given, strict=True))
        right = np.array([expected == label for expected, label in pairs], dtype=float)
        counts = ClassCounts(
            list(matcher.labels), [(label,) for label in references], [(label,) if label else () for label in given]
        )
        confusion: dict[str, dict[str, int]] = {label: {} for label in matcher.labels}
        for (expected, label), count in Counter(pairs).most_common():
            confusion[expected][label or UNPARSED] = count
        unparsed = [output for output, label in zip(outputs, given, strict=True) if label is None]
        details, warnings = unparsed_report(matcher, unparsed, len(rows))
        if len(set(given)) == 1 and given[0] and len(set(references)) > 1:
            warnings.append(f"Every output is {given[0]!r}, so the generated labels say nothing about the audio.")
        if scores:
            details["label_scores"], disagreement = _agreement(scores, references, given)
            warnings += disagreement
        details |= {"classes": counts.by_label(), "confusion": confusion}
        metrics = [percentage("accuracy", right), counts.unweighted_accuracy(), counts.macro_f1()]
        return Measurement(metrics, "accuracy", 100 * right, 1 - right, self.settings(matcher), details, warnings)


def label_scores(rows: Sequence[Row], labels: set[str]) -> list[dict[str, Any]] | None:
    """Each row's scores, if every row has one for each of `labels`."""
    found = []
    for row in rows:
        if not isinstance(scores := structured(row.get("scores")), dict) or not labels <= scores.keys():
            return None
        found.append(scores)
    return found


def _agreement(
    scores: list[dict[str, Any]], references: list[str], given: list[str | None]
) -> tuple[dict[str, float], list[str]]:
    """How often the likeliest label is the one that was generated, and how often it is right."""
    likeliest = np.array(for_each_row(lambda own: max(own, key=lambda label: as_number(own[label])), scores), object)
    agree, parsed = likeliest == np.array(given, object), np.array([label is not None for label in given])
    figures = {"agreement": float(100 * agree.mean()), "accuracy": float(100 * np.mean(likeliest == references))}
    if agree.sum() >= _LEAST_AGREEMENT * parsed.sum():
        return figures, []
    return figures, [
        f"On {parsed.sum() - agree.sum()} of {parsed.sum()} rows the generated label is not the likeliest one. "
        f"The likeliest is right on {figures['accuracy']:.1f}% of all rows."
    ]
