"""What the tasks with a closed set of labels share."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from eartune.core.errors import EartuneError, suggest
from eartune.core.fingerprint import fingerprint
from eartune.core.records import Example
from eartune.tasks.task import Task, as_text
from eartune.text.labels import LabelMatcher
from eartune.text.normalizers import compose

MAX_LABELS = 10_000
# Every row would pay for a longer list, and training teaches the labels anyway.
_MOST_LABELS_IN_PROMPT = 200


@dataclass(frozen=True)
class LabelledTask(Task):
    """Without `labels`, the set is whatever the references hold. `synonyms` maps other wordings to labels."""

    closed_labels = True
    acoustic = True

    labels: Sequence[str] = ()
    synonyms: Mapping[str, str] = field(default_factory=dict)

    def parse(self, value: Any) -> Any:
        label = compose(as_text(value)).strip()
        if not label:
            raise EartuneError(f"The label in {self.target_field!r} is empty. Fill it in, or remove the row.")
        if self.labels and label not in self.labels:
            raise EartuneError(f"{label!r} is not one of the labels given. {suggest(label, self.labels)}")
        return label

    def labels_in(self, reference: Any) -> Iterable[str]:
        return (reference,)

    def label_set(self, examples: Sequence[Example]) -> list[str]:
        return self._gather(map(self.example_reference, examples))

    def with_positive(self, labels: Sequence[str]) -> Self:
        """The task with its positive label settled, if it has one."""
        return self

    def offer(self, examples: Sequence[Example], opening: str) -> str:
        """The sentence of a prompt that lists the labels."""
        labels = self.label_set(examples)
        return f" {opening}: {', '.join(labels)}." if 0 < len(labels) <= _MOST_LABELS_IN_PROMPT else ""

    def matcher(self, references: Iterable[Any]) -> LabelMatcher:
        return LabelMatcher(self._gather(references), self.synonyms)

    def _gather(self, references: Iterable[Any]) -> list[str]:
        labels = set(self.labels).union(label for reference in references for label in self.labels_in(reference))
        if len(labels) > MAX_LABELS:
            raise EartuneError(
                f"{self.target_field!r} holds {len(labels):,} different labels, and the limit is {MAX_LABELS:,}. "
                "Name the field that holds the class with --target-field."
            )
        return sorted(labels)

    def settings(self, matcher: LabelMatcher) -> dict[str, Any]:
        digest = fingerprint(list(matcher.labels), dict(self.synonyms))[:8]
        return {"matching": "lenient-1", "labels": f"{len(matcher.labels)}-{digest}"}


def unparsed_report(matcher: LabelMatcher, unparsed: Sequence[str], rows: int) -> tuple[dict[str, Any], list[str]]:
    """Details and warnings, so that a fault in matching is not taken for a fault in the model."""
    warnings = [
        f"The labels {' and '.join(map(repr, group))} count as different classes. If they are one, spell it one way."
        for group in matcher.lookalikes()
    ]
    if unparsed:
        commonest = ", ".join(repr(text[:40]) for text, _ in Counter(unparsed).most_common(3))
        warnings.append(
            f"{len(unparsed)} of {rows} outputs could not be read as a label and count as wrong, most often "
            f"{commonest}. If one means a label, add --synonym WORDING=LABEL."
        )
    return {"labels": list(matcher.labels), "unparsed_rate": 100 * len(unparsed) / rows}, warnings
