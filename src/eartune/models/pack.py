"""Many token rows as one padding-free sequence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from os.path import commonprefix

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from eartune.models.layers.attention import Segments
from eartune.models.layers.linear import ROW_MULTIPLE
from eartune.models.processor import AUDIO
from eartune.models.token_row import TokenRow


@dataclass(frozen=True)
class Pack:
    ids: Tensor
    positions: Tensor
    audio_at: Tensor
    layout: Segments
    # For each row: the tokens that it adds to the pack, and where its whole sequence lies, shared prefix included.
    lengths: list[int]
    places: list[np.ndarray]

    def rounded_up(self) -> "Pack":
        """With as many more tokens as make a CPU's products fastest. They belong to no row, and no row sees them."""
        spare = (0, -len(self.ids) % ROW_MULTIPLE if self.ids.is_cpu else 0)
        return replace(self, ids=F.pad(self.ids, spare), positions=F.pad(self.positions, spare))


def shared_prefix(prompts: Sequence[Sequence[int]]) -> list[int]:
    """The opening tokens common to all prompts. They see no audio, so their states are the same in every row."""
    common = commonprefix([list(prompt[:-1]) for prompt in prompts])  # noqa: RUF071 - these are tokens, not paths
    return list(takewhile(lambda token: token != AUDIO, common))


def build_pack(rows: Sequence[TokenRow], share_prefix: bool, device: torch.device) -> Pack:
    prefix = shared_prefix([row.prompt for row in rows]) if share_prefix else []
    own = [row.inputs[len(prefix) :] for row in rows]
    lengths = [len(tokens) for tokens in own]
    starts = np.cumsum([len(prefix), *lengths])
    opening = np.arange(len(prefix))
    places = [np.concatenate([opening, start + np.arange(n)]) for start, n in zip(starts, lengths, strict=False)]
    ids = np.concatenate([prefix, *own]).astype(np.int64)
    positions = np.concatenate([opening, *(len(prefix) + np.arange(length) for length in lengths)])
    queries, keys = ([len(prefix), *lengths], [opening, *places]) if prefix else (lengths, places)
    return Pack(
        ids=torch.as_tensor(ids, device=device),
        positions=torch.as_tensor(positions, device=device),
        audio_at=torch.as_tensor(np.flatnonzero(ids == AUDIO), device=device),
        layout=Segments(queries, keys, causal=True, device=device),
        lengths=lengths,
        places=places,
    )
