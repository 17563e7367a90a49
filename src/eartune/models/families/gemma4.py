"""Gemma 4's models that take audio, loaded without their vision tower."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from eartune.core.errors import EartuneError
from eartune.models.families.gemma import Gemma, GemmaProcessor


class Gemma4Processor(GemmaProcessor):
    upstream_name = "Gemma4Processor"

    def count_tokens(self, samples: int) -> int:
        extractor = self.upstream.feature_extractor
        frames = (samples - extractor.frame_length // 2 - 1) // extractor.hop_length + 1
        return -(-frames // 4)

    def around_audio(self) -> tuple[str, str]:
        return self.upstream.boa_token, self.upstream.eoa_token


class Gemma4(Gemma):
    family = "gemma4"
    upstream_name = "Gemma4ForConditionalGeneration"
    processor_class = Gemma4Processor
    unloaded = r"^model\.(vision_tower|embed_vision)\."

    @classmethod
    def load_config(cls, folder: Path) -> Any:
        config = super().load_config(folder)
        if config.audio_config is None:
            raise EartuneError("this size of Gemma 4 has no audio encoder. Use one that has, such as E2B.", folder)
        config.vision_config = None
        return config

    def run_encoder(self, features: Tensor, mask: Any) -> Tensor:
        encoded = self.encoder(features, mask)
        return encoded.last_hidden_state[encoded.attention_mask]

    def look_up(self, ids: Tensor) -> tuple[Tensor, Tensor | None]:
        is_placeholder = torch.stack(self.whole.model.get_placeholder_mask(ids)).any(0)
        ids = ids.masked_fill(is_placeholder, self.decoder.config.pad_token_id)
        per_layer = self.decoder.get_per_layer_inputs(ids, None) if self.decoder.hidden_size_per_layer_input else None
        return self.decoder.embed_tokens(ids), per_layer
