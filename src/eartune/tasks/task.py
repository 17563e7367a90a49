"""What every task is: text to train on, a prompt to ask with, and a way to measure the answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from eartune.core.errors import EartuneError, UsageError, suggest
from eartune.core.records import Example
from eartune.metrics.metric import Metric
from eartune.metrics.power import smallest_change_in_rate
from eartune.text.normalizers import Normalizer, get_normalizer
from eartune.text.scripts import mixed_tokens

Row = Mapping[str, Any]

# About nine hours of speech in one row. Alignment time grows with the square of a row's length.
MAX_CHARACTERS = 500_000


class RowError(EartuneError):
    """A fault in one row of a list. Whoever read the list from a file turns `index` into a line."""

    def __init__(self, cause: str, index: int) -> None:
        super().__init__(f"row {index + 1}: {cause}")
        self.cause, self.index = cause, index


@dataclass(frozen=True)
class Measurement:
    """One system's outputs, measured.

    `row_values` is each row's figure, named by `row_metric`. `row_losses` is what each row costs the score, which
    ranks rows: ten errors in a long row matter more than one in a row of one word. `settings` go in the signature.
    """

    metrics: list[Metric]
    row_metric: str
    row_values: np.ndarray
    row_losses: np.ndarray
    settings: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # A transcript's references and outputs, kept so that a comparison need not normalize them again.
    normalized: tuple[list[str], list[str]] | None = None


@dataclass(frozen=True)
class Task(ABC):
    """`metric` picks the headline figure from `metric_names`; the rest are reported beside it."""

    name: ClassVar[str]
    # The first is the default target field; the others are what other tools call it.
    usual_fields: ClassVar[tuple[str, ...]]
    metric_names: ClassVar[tuple[str, ...]]
    default_normalizer: ClassVar[str | None] = None
    # Whether the answers come from a closed set of labels, and whether each is one label, which can be scored.
    closed_labels: ClassVar[bool] = False
    scores_labels: ClassVar[bool] = False
    # Whether the answer lies in the sound and not in what follows from it, so that the encoder should train.
    acoustic: ClassVar[bool] = False
    # Whether answers are prose: they have a style, may be empty, and can be joined from pieces of a recording.
    running_text: ClassVar[bool] = False
    # Whether the answer is the very words that are spoken.
    transcribes: ClassVar[bool] = False
    # A sentence that asks for the form of the answer, for the prompt search.
    answer_form: ClassVar[str | None] = None
    # What the source that `plan` cites gained by fine-tuning for this task.
    published_gain: ClassVar[str] = "none is known"

    target_field: str
    normalizer: str | None = None
    metric: str | None = None

    def __post_init__(self) -> None:
        if self.metric is not None and self.metric not in self.metric_names:
            hint = suggest(self.metric, self.metric_names)
            raise UsageError(f"The {self.name} task has no metric named {self.metric!r}. {hint}")
        if self.normalizer is not None:
            if self.default_normalizer is None:
                raise UsageError(f"The {self.name} task takes no normalizer. Leave out --normalizer.")
            get_normalizer(self.normalizer)

    @property
    def normalize(self) -> Normalizer:
        """Only for a task that has a `default_normalizer`."""
        return get_normalizer(self.normalizer or self.default_normalizer)

    @abstractmethod
    def default_prompt(self, examples: Sequence[Example]) -> str:
        """The prompt for rows that have none of their own."""

    @abstractmethod
    def parse(self, value: Any) -> Any:
        """A target field's value as this task's kind of reference."""

    @abstractmethod
    def measure(self, references: list[Any], outputs: list[str], rows: Sequence[Row]) -> Measurement: ...

    def require_prompts(self, examples: Sequence[Example]) -> None:  # noqa: B027
        """Refuse rows with no prompt of their own, if the default one would not say what they ask."""

    def selection_metric(self, examples: Sequence[Example]) -> str | None:
        """The metric that chooses a checkpoint, if the usual one cannot tell models apart on such rows."""
        return None

    def smallest_change(self, targets: Sequence[str], metric: str, units: int) -> tuple[str, dict[float, float | None]]:
        """The quantity, and at three levels of it, the change that `units` independent speakers or rows can show."""
        trials = self.count_trials(targets, metric)
        return "error", {level: smallest_change_in_rate(level, trials, units) for level in (2, 10, 30)}

    def count_trials(self, targets: Sequence[str], metric: str) -> float:
        """How many chances of an error the references hold."""
        return sum(len(mixed_tokens(target)) for target in targets) if self.running_text else len(targets)

    def formatting_share(self, references: list[Any], before: list[str], after: list[str]) -> float | None:
        """The part of a fall in errors, from 0 to 1, that is only formatting. None if that cannot be told."""
        return None

    def write(self, reference: Any) -> str:
        """A reference as the model should say it."""
        return str(reference)

    def reference(self, row: Row) -> Any:
        return self.parse(required(row, self.target_field, "Fill it in, or name another field with --target-field."))

    def example_reference(self, example: Example) -> Any:
        # Not `located`: it costs several times as much as the call, which is made often for every row.
        try:
            return self.reference(example.row)
        except EartuneError as error:
            raise EartuneError(error.message, example.file, example.line) from None

    def target(self, example: Example) -> str:
        """The text to train on."""
        return self.write(self.example_reference(example))


def output_of(row: Row) -> str:
    return as_text(required(row, "pred_text", 'Put the model\'s output there; an empty output is "".'))


def required(row: Row, name: str, fix: str) -> Any:
    value = row.get(name)
    if value is None:
        found = "it is null" if name in row else f"its fields are {', '.join(map(repr, row))}"
        raise EartuneError(f"The row has no {name!r}: {found}. {fix}")
    return value


def as_text(value: Any) -> str:
    if isinstance(value, str):
        if len(value) > MAX_CHARACTERS:
            raise EartuneError(
                f"A text has {len(value):,} characters, and the limit is {MAX_CHARACTERS:,}. "
                "Cut the recording into shorter rows."
            )
        return value
    if isinstance(value, int | float) and value == value:
        return str(value).lower()
    raise EartuneError(f"Expected text, but found {value!r:.60}. Check the field, and --task.")


def for_each_row[T, R](work: Callable[[T], R], rows: Iterable[T]) -> list[R]:
    """`map`, where an error says which row caused it."""
    results = []
    try:
        for row in rows:
            results.append(work(row))
    except EartuneError as error:
        raise RowError(error.message, len(results)) from None
    return results
