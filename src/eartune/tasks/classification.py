"""One label for each recording."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import ClassVar

import numpy as np

from eartune.core.records import Example
from eartune.metrics.classes import ClassCounts
from eartune.metrics.metric import percentage
from eartune.tasks.labelled import LabelledTask, unparsed_report
from eartune.tasks.task import Measurement, Row

UNPARSED = "(unparsed)"


class Classification(LabelledTask):
    name = "classification"
    usual_fields = ("label",)
    metric_names: ClassVar[tuple[str, ...]] = ("accuracy", "unweighted_accuracy", "macro_f1")

    def default_prompt(self, examples: Sequence[Example]) -> str:
        return f"Classify the audio. Answer with one of: {', '.join(self.label_set(examples))}."

    def measure(self, references: list[str], outputs: list[str], rows: Sequence[Row]) -> Measurement:
        matcher = self.matcher(references)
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
        details |= {"classes": counts.by_label(), "confusion": confusion}
        metrics = [percentage("accuracy", right), counts.unweighted_accuracy(), counts.macro_f1()]
        return Measurement(metrics, "accuracy", 100 * right, 1 - right, self.settings(matcher), details, warnings)
