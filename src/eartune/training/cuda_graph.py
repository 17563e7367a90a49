"""The LLM's forward and backward passes as CUDA graphs.

Little data wants small steps, and a GPU finishes a small step far sooner than Python can launch its thousands of
kernels. Replaying a recording removes the launches. A recording has one shape, so the pack is filled up to its budget.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eartune.models.pack import Pack
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.resolved import Resolved

# Attention here is one masked square. Up to this size that costs little, and beyond it the launches do.
_MOST_TOKENS = 2048


def can_graph(model: SpeechLM, recipe: Resolved) -> bool:
    step, speed = recipe.train.tokens_per_step, recipe.speed
    # A replay writes its gradients over the last one's, so a step must be a single pack.
    small_steps = step <= min(_MOST_TOKENS, speed.tokens_per_pack or step)
    reads_embeddings = type(model).forward_packed is SpeechLM.forward_packed
    return model.capturable and small_steps and reads_embeddings and not speed.gradient_checkpointing


class GraphedDecoder:
    """Make it in training mode, and while no other thread uses the GPU."""

    def __init__(self, model: SpeechLM, tokens: int) -> None:
        # The attention kernel wants its mask's rows aligned.
        self._model, self.tokens, device = model, -(-tokens // 8) * 8, model.compute.device
        with torch.no_grad():
            positions = torch.zeros(self.tokens, dtype=torch.long, device=device)
            embeddings = model.decoder.get_input_embeddings()(positions)
        # The recording keeps the weights' gradient nodes on its own stream, which is harmless here.
        torch.autograd.graph.set_warn_on_accumulate_grad_stream_mismatch(False)
        sample = embeddings.requires_grad_(), positions, positions.clone()
        self._run: Any = torch.cuda.make_graphed_callables(
            _Decoder(model), sample, num_warmup_iters=1, allow_unused_input=True
        )

    def forward_packed(self, pack: Pack, clips: Sequence[Tensor]) -> Tensor:
        spare = self.tokens - len(pack.ids)
        owners = np.repeat(np.arange(len(pack.lengths) + 2), [len(pack.ids) - sum(pack.lengths), *pack.lengths, spare])
        embeddings = F.pad(self._model.embed(pack.ids, pack.audio_at, clips), (0, 0, 0, spare))
        return self._run(embeddings, F.pad(pack.positions, (0, spare)), torch.from_numpy(owners))


class _Decoder(nn.Module):
    def __init__(self, model: SpeechLM) -> None:
        super().__init__()
        # Registered, so that the recording knows which weights want gradients.
        self.weights = nn.ParameterList(model.decoder.parameters())
        self._run_decoder, self._compute = model.run_decoder, model.compute

    def forward(self, embeddings: Tensor, positions: Tensor, owners: Tensor) -> Tensor:
        with self._compute.autocast():
            return self._run_decoder(embeddings, positions, _Square(positions, owners))


class _Square:
    """A token sees the earlier tokens of its own row, and the shared prefix, whose owner is 0."""

    def __init__(self, positions: Tensor, owners: Tensor) -> None:
        self._behind = positions[:, None] - positions
        self._visible = ((owners[:, None] == owners) | (owners == 0)) & (self._behind >= 0)
        self._masks: dict[int | None, Tensor] = {}

    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        if window not in self._masks:
            visible = self._visible & (self._behind < window) if window else self._visible
            self._masks[window] = query.new_zeros(visible.shape).masked_fill_(~visible, -torch.inf)
        shared = query.shape[1] // key.shape[1]
        heads = (query, key.repeat_interleave(shared, 1), value.repeat_interleave(shared, 1))
        query, key, value = (states.transpose(0, 1)[None] for states in heads)
        return F.scaled_dot_product_attention(query, key, value, self._masks[window], scale=scale)[0].transpose(0, 1)
