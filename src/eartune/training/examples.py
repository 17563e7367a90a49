"""The training rows, measured in tokens but not loaded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eartune.core.records import SAMPLE_RATE, AudioRef, Request
from eartune.models.pack import shared_prefix
from eartune.models.speech_lm import SpeechLM
from eartune.models.token_row import TokenRow

SPEEDS = (1.0, 0.9, 1.1)


@dataclass(frozen=True, slots=True)
class TrainExample:
    """A request and its right answer. `place` names the row's file and line in errors."""

    request: Request
    target: str
    clip_lengths: tuple[int, ...]
    place: str

    def tokens(self, model: SpeechLM, speed: float = 1.0) -> TokenRow:
        return model.processor.row(self.request, [round(count / speed) for count in self.clip_lengths], self.target)


def clips_of(examples: Sequence[TrainExample]) -> list[AudioRef]:
    return [clip for example in examples for clip in example.request.audio]


class Window(NamedTuple):
    """Rows in one stretch of audio, and the sample at which each starts. With no rows, nobody speaks in it.

    With `cut_off`, the last row runs past the end. `previous` names the examples whose text comes before.
    """

    rows: tuple["Sample", ...]
    starts: list[int]
    samples: int
    cut_off: bool = False
    timed: bool = False
    previous: tuple[int, ...] = ()

    @property
    def whole_rows(self) -> tuple["Sample", ...]:
        return self.rows[:-1] if self.cut_off else self.rows


class Sample(NamedTuple):
    """One use of an example, or of a `window` that is asked as that example is, or of a row of the anchor."""

    example: int
    speed: float
    cost: int
    epoch: int
    window: Window | None = None
    anchors: bool = False

    @property
    def rows(self) -> tuple["Sample", ...]:
        """Those whose labels it teaches."""
        return () if self.anchors else self.window.whole_rows if self.window else (self,)


class TrainSet:
    """`sizes` and `weights` describe the blended sets, whose examples lie end to end."""

    def __init__(
        self,
        model: SpeechLM,
        examples: Sequence[TrainExample],
        sizes: Sequence[int],
        weights: Sequence[float | None],
        vary_speed: bool,
    ) -> None:
        self.examples, self.sizes, self.weights = examples, sizes, weights
        self.speeds = SPEEDS if vary_speed else SPEEDS[:1]
        self.seconds = np.array([sum(example.clip_lengths) for example in examples]) / SAMPLE_RATE
        # [examples, speeds]. Zero marks a speed at which the example would not fit the model.
        self.costs = np.zeros((len(examples), len(self.speeds)), dtype=np.int64)
        self.target_lengths = np.zeros(len(examples), dtype=np.int64)
        self.opening_tokens: set[int] = set()
        self.tokens: set[int] = set()
        prefix = examples[0].tokens(model).prompt if model.shares_prefix and not model.unpackable else []
        for index, example in enumerate(examples):
            for variant, speed in enumerate(self.speeds):
                row = example.tokens(model, speed)
                self.costs[index, variant] = 0 if model.processor.why_unfit(row) else model.processor.cost(row)
            self.target_lengths[index] = len(row.target)
            self.opening_tokens.add(row.target[0])
            self.tokens.update(row.target)
            prefix = prefix and shared_prefix([[*prefix, 0], row.prompt])
        # A pack pays for the common opening once.
        self.prefix_length = len(prefix)
        self.costs[self.costs > 0] -= self.prefix_length
