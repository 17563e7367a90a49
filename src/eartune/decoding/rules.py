"""Rules that change the logits before the search sees them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from eartune.models.processor import TokenRow
from eartune.models.speech_lm import SpeechLM


class History(NamedTuple):
    """What one row of logits follows: a prompt, and the answer's tokens so far."""

    row: TokenRow
    tokens: list[int]


# Takes [rows, vocabulary] with each row's history, and may change the logits in place.
LogitRule = Callable[[Tensor, Sequence[History]], Tensor]


def model_rules(model: SpeechLM) -> list[LogitRule]:
    """What the model's own `generate` applies."""

    def mask(logits: Tensor, histories: Sequence[History]) -> Tensor:
        positions = [len(row.prompt) + len(tokens) - 1 for row, tokens in histories]
        return model.mask_logits(logits, torch.tensor(positions, device=logits.device))

    return [mask, force_tokens]


def force_tokens(logits: Tensor, histories: Sequence[History]) -> Tensor:
    for index, (row, tokens) in enumerate(histories):
        if (token := row.forced.get(len(tokens))) is not None:
            logits[index] = -torch.inf
            logits[index, token] = 0
    return logits
