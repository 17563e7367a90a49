"""Qwen2-Audio: a Whisper encoder that masks its padding and pools frames in pairs, a linear layer and Qwen2."""

from typing import Any

import torch
from torch import Tensor
from transformers.masking_utils import create_bidirectional_mask

from eartune.models.families.upstream import UpstreamModel, unpadded
from eartune.models.families.upstream_processor import HOP, UpstreamProcessor


def whisper_frames(samples: int) -> int:
    """After the strided convolution, when the spectrogram was taken of a padded wave."""
    return -(-samples // (2 * HOP))


class Qwen2AudioProcessor(UpstreamProcessor):
    upstream_name = "Qwen2AudioProcessor"
    takes_long_clips = False

    def count_tokens(self, samples: int) -> int:
        return whisper_frames(samples) // 2


class Qwen2Audio(UpstreamModel):
    family = "qwen2_audio"
    upstream_name = "Qwen2AudioForConditionalGeneration"
    processor_class = Qwen2AudioProcessor

    def run_encoder(self, features: Tensor, mask: Any) -> Tensor:
        frames = (mask.sum(-1) + 1) // 2
        is_real = torch.arange(features.shape[-1] // 2, device=mask.device) < frames[:, None]
        attention = create_bidirectional_mask(
            config=self.encoder.config, inputs_embeds=is_real[..., None].to(features.dtype), attention_mask=is_real
        )
        return unpadded(self.encoder(features, attention_mask=attention).last_hidden_state, frames // 2)
