"""Whisper's tokens for long recordings: timestamps, previous text, and the verdict that nobody speaks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor

from eartune.models.token_row import TokenRow

TICK_SECONDS, TICKS = 0.02, 1501
# Runtimes let a window's first segment start no later.
_LATEST_FIRST_TICK = 50


@dataclass(frozen=True)
class Timestamps:
    """The tokens that come after `no_timestamps` are the times, from 0 to 30 s."""

    no_timestamps: int
    terminator: int
    max_positions: int

    @property
    def start_of_previous(self) -> int:
        return self.no_timestamps - 2

    @property
    def no_speech(self) -> int:
        return self.no_timestamps - 1

    @property
    def zero(self) -> int:
        return self.no_timestamps + 1

    def timed(self, row: TokenRow) -> TokenRow:
        return replace(row, prompt=[token for token in row.prompt if token != self.no_timestamps], timed=True)

    def after(self, previous: Sequence[int], row: TokenRow) -> TokenRow:
        """With as much of the previous text's end as runtimes give, and as the row has room for."""
        room = min(self.max_positions // 2 - 1, self.max_positions - len(row.inputs) - 2)
        if not previous or room <= 0:
            return row
        context = [self.start_of_previous, *previous[-room:]]
        return replace(row, prompt=context + row.prompt, context=len(context))

    def write(self, segments: Sequence[tuple[float, list[int], float]], cut_off: float | None) -> list[int]:
        """From each segment's start, tokens and end. Speech that the window cuts off gets its start and no text."""
        target = [each for start, text, end in segments for each in (self.token(start), *text, self.token(end))]
        if not target:
            return [self.zero, self.terminator]
        target[0] = min(target[0], self.zero + _LATEST_FIRST_TICK)
        return [*target, *([] if cut_off is None else [self.token(cut_off)]), self.terminator]

    def read(self, tokens: list[int]) -> tuple[list[list[int]], float | None]:
        """Each finished segment's tokens, and the second at which to go on if the window's end was not reached."""
        is_time = [token >= self.zero for token in tokens]
        ends = [at + 1 for at, pair in enumerate(pairwise(is_time)) if all(pair)]
        if not ends or is_time[-2:] == [False, True]:
            return [tokens[start:end] for start, end in pairwise([0, *ends, len(tokens)])], None
        resume = (tokens[ends[-1] - 1] - self.zero) * TICK_SECONDS
        return [tokens[start:end] for start, end in pairwise([0, *ends])], resume or None

    def words(self, tokens: Sequence[int]) -> list[int]:
        return [token for token in tokens if token < self.terminator]

    def mask(self, logits: Tensor, written: Sequence[list[int]]) -> Tensor:
        """Whisper's rules: times open and close each segment, never go back, and win if together they are likelier."""
        zero, logits = self.zero, logits.clone()
        logits[:, self.no_timestamps] = -torch.inf
        for row, tokens in zip(logits, written, strict=True):
            times = [token for token in tokens if token >= zero]
            if not tokens:
                row[:zero] = row[zero + _LATEST_FIRST_TICK + 1 :] = -torch.inf
            elif tokens[-1] < zero:
                row[zero : times[-1] + 1] = -torch.inf
            elif len(tokens) < 2 or tokens[-2] >= zero:
                row[zero:] = -torch.inf
            else:
                row[: self.terminator] = row[zero : times[-1]] = -torch.inf
        wants_time = logits[:, zero:].logsumexp(-1) > logits[:, :zero].amax(-1)
        logits[:, :zero].masked_fill_(wants_time[:, None], -torch.inf)
        return logits

    def token(self, seconds: float) -> int:
        return self.zero + min(round(seconds / TICK_SECONDS), TICKS - 1)
