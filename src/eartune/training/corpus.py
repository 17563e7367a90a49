"""The training rows, measured in tokens but not loaded."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eartune.core.records import SAMPLE_RATE, Request
from eartune.models.pack import shared_prefix
from eartune.models.processor import TokenRow
from eartune.models.speech_lm import SpeechLM

SPEEDS = (1.0, 0.9, 1.1)


@dataclass(frozen=True, slots=True)
class Lesson:
    """A request and its right answer. `place` names the row's file and line in errors."""

    request: Request
    target: str
    samples: tuple[int, ...]
    place: str

    def tokens(self, model: SpeechLM, speed: float = 1.0) -> TokenRow:
        return model.processor.row(self.request, [round(count / speed) for count in self.samples], self.target)


class Corpus:
    """`sizes` and `weights` describe the blended sets, whose lessons lie end to end."""

    def __init__(
        self,
        model: SpeechLM,
        lessons: Sequence[Lesson],
        sizes: Sequence[int],
        weights: Sequence[float | None],
        vary_speed: bool,
    ) -> None:
        self.lessons, self.sizes, self.weights = lessons, sizes, weights
        self.speeds = SPEEDS if vary_speed else SPEEDS[:1]
        self.seconds = np.array([sum(lesson.samples) for lesson in lessons]) / SAMPLE_RATE
        # [lessons, speeds]. Zero marks a speed at which the lesson would not fit the model.
        self.costs = np.zeros((len(lessons), len(self.speeds)), dtype=np.int64)
        self.target_lengths = np.zeros(len(lessons), dtype=np.int64)
        self.opening_tokens: set[int] = set()
        self.tokens: set[int] = set()
        prefix = lessons[0].tokens(model).prompt if model.shares_prefix and not model.unpackable else []
        for index, lesson in enumerate(lessons):
            for variant, speed in enumerate(self.speeds):
                row = lesson.tokens(model, speed)
                self.costs[index, variant] = 0 if model.processor.why_unfit(row) else model.processor.cost(row)
            self.target_lengths[index] = len(row.target)
            self.opening_tokens.add(row.target[0])
            self.tokens.update(row.target)
            prefix = prefix and shared_prefix([[*prefix, 0], row.prompt])
        # A pack pays for the common opening once.
        self.prefix_length = len(prefix)
        self.costs[self.costs > 0] -= self.prefix_length
