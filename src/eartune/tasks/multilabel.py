"""Any number of labels for each recording."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from eartune.core.errors import EartuneError
from eartune.core.records import Example
from eartune.data.fields import structured
from eartune.metrics.classes import ClassCounts, micro_f1
from eartune.metrics.metric import percentage
from eartune.tasks.cells import as_list
from eartune.tasks.labelled import LabelledTask, unparsed_report
from eartune.tasks.task import Measurement, Row
from eartune.text.labels import LabelMatcher, phrase

NO_LABELS = "none"


class Multilabel(LabelledTask):
    name = "multilabel"
    usual_fields = ("labels", "events", "label")
    metric_names = ("micro_f1", "macro_f1", "exact_match")
    answer_form = "Reply with the labels alone, separated by commas."
    published_gain = "macro F1 13.0 to 62.0 on one benchmark (SEP-28k stuttering events)"

    def default_prompt(self, examples: Sequence[Example]) -> str:
        labels = self.offer(examples, "The labels are")
        return f'List every label that applies to the audio, or say "{NO_LABELS}".{labels}'

    def parse(self, value: Any) -> frozenset[str]:
        value = structured(value)
        listed = _pieces(value) if isinstance(value, str) else as_list(value)
        return frozenset(map(super().parse, listed))

    def labels_in(self, reference: frozenset[str]) -> Iterable[str]:
        return reference

    def write(self, reference: frozenset[str]) -> str:
        return ", ".join(sorted(reference)) or NO_LABELS

    def measure(self, references: list[frozenset[str]], outputs: list[str], rows: Sequence[Row]) -> Measurement:
        if not any(references):
            raise EartuneError(f"No row has a label in {self.target_field!r}. Name another field with --target-field.")
        matcher = self.matcher(references)
        given, unknown = zip(*map(cache(partial(_read, matcher)), outputs), strict=True)
        pairs = list(zip(references, given, strict=True))
        hits = np.array([len(expected & labels) for expected, labels in pairs])
        mistakes = np.array([len(expected ^ labels) for expected, labels in pairs]) + [len(names) for names in unknown]
        counts = ClassCounts(list(matcher.labels), references, given)
        details, warnings = unparsed_report(matcher, [names[0] for names in unknown if names], len(rows))
        details["classes"] = counts.by_label()
        metrics = [micro_f1(hits, mistakes), counts.macro_f1(), percentage("exact_match", mistakes == 0)]
        by_row = 100 * (1 - mistakes / np.maximum(2 * hits + mistakes, 1))
        return Measurement(metrics, "f1", by_row, mistakes, self.settings(matcher), details, warnings)


def _pieces(text: str) -> list[str]:
    pieces = [piece.strip() for piece in re.split(r"[,;|\n，、]", text) if piece.strip()]
    return [] if len(pieces) == 1 and phrase(pieces[0]) == (NO_LABELS,) else pieces


def _read(matcher: LabelMatcher, output: str) -> tuple[set[str], list[str]]:
    """The labels that an output lists, and the items in it that are no label."""
    pieces = dict.fromkeys(_pieces(output))
    # A label may itself hold a comma, so the whole output is searched for those.
    spanning = {label for label in matcher.mentions(output) if len(_pieces(label)) > 1}
    covered = {phrase(piece) for label in spanning for piece in _pieces(label)}
    named = {piece: matcher.mentions(piece) for piece in pieces if phrase(piece) not in covered}
    return spanning.union(*named.values()), [piece for piece, labels in named.items() if not labels]
