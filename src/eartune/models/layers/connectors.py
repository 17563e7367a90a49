"""Connectors: `frames_per_token` encoder frames in, one LLM embedding out.

Each takes a list of clips, [frames, width] with frames a multiple of `frames_per_token`, and returns their
embeddings end to end.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eartune.core.errors import EartuneError


class Stack(nn.Module):
    """Ultravox's projector, under its tensor names, which vLLM and llama.cpp can serve."""

    def __init__(self, encoder_width: int, llm_width: int, frames_per_token: int) -> None:
        super().__init__()
        self.ln_pre = nn.RMSNorm(encoder_width * frames_per_token, eps=1e-6)
        self.linear_1 = nn.Linear(encoder_width * frames_per_token, 2 * llm_width, bias=False)
        self.ln_mid = nn.RMSNorm(llm_width, eps=1e-6)
        self.linear_2 = nn.Linear(llm_width, llm_width, bias=False)
        nn.init.constant_(self.ln_pre.weight, 0.4)
        nn.init.constant_(self.ln_mid.weight, 0.4)

    def forward(self, clips: Sequence[Tensor]) -> Tensor:
        stacked = torch.cat(list(clips)).float().reshape(-1, self.linear_1.in_features)
        value, gate = self.linear_1(self.ln_pre(stacked)).float().chunk(2, dim=-1)
        return self.linear_2(self.ln_mid(value * F.silu(gate)))


class ConcatMLP(nn.Module):
    def __init__(self, encoder_width: int, llm_width: int, frames_per_token: int) -> None:
        super().__init__()
        self.width = encoder_width * frames_per_token
        self.layers = nn.Sequential(
            nn.LayerNorm(self.width), nn.Linear(self.width, llm_width), nn.GELU(), nn.Linear(llm_width, llm_width)
        )

    def forward(self, clips: Sequence[Tensor]) -> Tensor:
        return self.layers(torch.cat(list(clips)).float().reshape(-1, self.width))


class CNN(nn.Module):
    def __init__(self, encoder_width: int, llm_width: int, frames_per_token: int) -> None:
        super().__init__()
        if frames_per_token.bit_count() != 1:
            raise EartuneError("the cnn connector halves the rate: set connector.frames_per_token to 1, 2, 4, 8 or 16.")
        self.halvings = nn.Sequential()
        for _ in range(frames_per_token.bit_length() - 1):
            self.halvings.append(nn.Conv1d(encoder_width, encoder_width, 3, stride=2, padding=1)).append(nn.GELU())
        self.projection = nn.Sequential(nn.LayerNorm(encoder_width), nn.Linear(encoder_width, llm_width))

    def forward(self, clips: Sequence[Tensor]) -> Tensor:
        # One clip at a time, or the kernel would reach into the clip before.
        return self.projection(torch.cat([self.halvings(clip.float().T).T for clip in clips]).float())


CONNECTORS = {"stack": Stack, "concat_mlp": ConcatMLP, "cnn": CNN}
