"""The training rows, measured in tokens but not loaded."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from eartune.core.records import SAMPLE_RATE, Request, Segment
from eartune.models.pack import shared_prefix
from eartune.models.processor import TokenRow
from eartune.models.speech_lm import SpeechLM

SPEEDS = (1.0, 0.9, 1.1)
# The source of the user's own rows.
LABELLED = "labelled"


@dataclass(frozen=True, slots=True)
class TrainExample:
    """A request and its right answer. `place` names the row's file and line in errors.

    `source` chooses the objective that it trains with. With `segments`, the answer is taught with its times.
    """

    request: Request
    target: str
    clip_lengths: tuple[int, ...]
    place: str
    source: str = LABELLED
    segments: tuple[Segment, ...] = ()

    def tokens(self, model: SpeechLM, speed: float = 1.0) -> TokenRow:
        lengths = [round(count / speed) for count in self.clip_lengths]
        if not self.segments:
            return model.processor.row(self.request, lengths, self.target)
        scaled = [Segment(start=s["start"] / speed, end=s["end"] / speed, text=s["text"]) for s in self.segments]
        return model.processor.timed_row(self.request, lengths, scaled)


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
