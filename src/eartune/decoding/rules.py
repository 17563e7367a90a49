"""Rules that change the logits before the search sees them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from eartune.models.speech_lm import SpeechLM
from eartune.models.token_row import TokenRow


class History(NamedTuple):
    """What one row of logits follows: a prompt, and the answer's tokens so far."""

    row: TokenRow
    tokens: list[int]


# Takes [rows, vocabulary] with each row's history, and may change the logits in place.
LogitRule = Callable[[Tensor, Sequence[History]], Tensor]


def model_rules(model: SpeechLM) -> list[LogitRule]:
    """What the model's own `generate` applies."""

    def mask(logits: Tensor, histories: Sequence[History]) -> Tensor:
        positions = [len(row.prompt) + len(tokens) - 1 - row.context for row, tokens in histories]
        masked = model.mask_logits(logits, torch.tensor(positions, device=logits.device))
        if timed := [index for index, each in enumerate(histories) if each.row.timed]:
            masked[timed] = model.mask_timed(logits[timed], [histories[index].tokens for index in timed])
        return masked

    return [mask, force_tokens]


def force_tokens(logits: Tensor, histories: Sequence[History]) -> Tensor:
    for index, (row, tokens) in enumerate(histories):
        if (token := row.forced.get(len(tokens))) is not None:
            logits[index] = -torch.inf
            logits[index, token] = 0
    return logits
