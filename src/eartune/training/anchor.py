"""General audio with what the base predicts for it. Each step takes some, and is drawn back towards those predictions.

They are computed once, before training, so the base need not be kept or run again.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eartune.data.blend import seeded
from eartune.models.audio_encoder import EncoderInput
from eartune.models.speech_lm import SpeechLM
from eartune.models.token_row import TokenRow
from eartune.training.backward import supervised_states
from eartune.training.batches import Batch, Teacher, make_batch
from eartune.training.examples import Sample
from eartune.training.null_space import Held

# Enough for the spread of a timestamp.
_TOP_TOKENS = 64


class AnchorRow(NamedTuple):
    """`audio` is a wave, or the output of an encoder that is frozen."""

    row: TokenRow
    audio: EncoderInput
    teacher: Teacher


@torch.no_grad()
def ask_teacher(model: SpeechLM, row: TokenRow, encoded: Tensor) -> Teacher:
    """By the very pass that training takes, so that only what training changes, and any dropout, makes a loss."""
    states, head = supervised_states(model.eval(), make_batch(model, [row], []), [encoded])
    with model.compute.autocast():
        odds = head(states).softmax(-1)
    top = odds.topk(min(_TOP_TOKENS, odds.shape[1] - 1))
    rest = odds.scatter_(1, top.indices, 0).sum(-1, keepdim=True)
    return Teacher(top.indices.cpu(), top.values.cpu(), rest.cpu())


class Anchor:
    """A step takes rows worth `tokens_per_step` on average. Their mean loss counts `weight` times the labels' does."""

    def __init__(
        self,
        model: SpeechLM,
        rows: Sequence[AnchorRow],
        tokens_per_step: float,
        weight: float,
        seed: int,
        held: dict[str, Held] | None = None,
    ) -> None:
        self.held = held or {}
        self._rows, self._tokens_per_step, self._seed = rows, tokens_per_step, seed
        self._costs = np.array([model.processor.cost(each.row) for each in rows])
        positions = sum(len(each.row.target) for each in rows)
        self.position_weight = weight * float(self._costs.sum()) / (positions * tokens_per_step)

    def samples(self, step: int) -> list[Sample]:
        """The rows lie end to end in one shuffle after another, and a step takes those that start in its stretch."""
        total, low, high = int(self._costs.sum()), step * self._tokens_per_step, (step + 1) * self._tokens_per_step
        samples = []
        for turn in range(int(low // total), int(high // total) + 1):
            order = seeded(self._seed, 6, turn).permutation(len(self._rows))
            starts = turn * total + self._costs[order].cumsum() - self._costs[order]
            taken = order[(low <= starts) & (starts < high)].tolist()
            samples += [Sample(index, 1.0, int(self._costs[index]), turn, anchors=True) for index in taken]
        return samples

    def batch(self, model: SpeechLM, samples: Sequence[Sample]) -> Batch:
        rows = [self._rows[sample.example] for sample in samples]
        fetched = [each.audio._replace(tensor=each.audio.tensor.to(model.compute.device)) for each in rows]
        teacher = Teacher(*map(torch.cat, zip(*(each.teacher for each in rows), strict=True)))
        return make_batch(model, [each.row for each in rows], fetched, teacher)
