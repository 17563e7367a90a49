"""Gemma 3n. Every clip takes 188 tokens, the last of them padding. Its vision tower needs timm and is not loaded."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModel, Gemma3nConfig, Gemma3nVisionConfig, PreTrainedModel

from eartune.checkpoint.source import read_config
from eartune.models.families.gemma import Gemma, GemmaProcessor


class NoVisionConfig(Gemma3nVisionConfig):
    model_type = "eartune_no_vision"


class NoVision(PreTrainedModel):
    """Fills the place of the vision tower, which Gemma 3n cannot be built without."""

    config_class = NoVisionConfig
    _supports_sdpa = True

    def __init__(self, config: NoVisionConfig) -> None:
        super().__init__(config)
        self.post_init()


def config_without_vision(stored: dict[str, Any]) -> Any:
    AutoModel.register(NoVisionConfig, NoVision, exist_ok=True)
    # The embeddings of the image control tokens are still built from these.
    kept = ("hidden_size", "vocab_size", "vocab_offset", "rms_norm_eps")
    vision = NoVisionConfig(**{key: value for key, value in stored.get("vision_config", {}).items() if key in kept})
    return Gemma3nConfig(**stored | {"vision_config": vision})


class Gemma3nProcessor(GemmaProcessor):
    upstream_name = "Gemma3nProcessor"

    def count_tokens(self, samples: int) -> int:
        return self.config.audio_soft_tokens_per_image

    def around_audio(self) -> tuple[str, str]:
        before, *_, after = self.upstream.full_audio_sequence.split(self.upstream.audio_token)
        return before, after


class Gemma3n(Gemma):
    family = "gemma3n"
    upstream_name = "Gemma3nForConditionalGeneration"
    processor_class = Gemma3nProcessor
    unloaded = r"^model\.vision_tower\."
    masks_padding = False

    @classmethod
    def load_config(cls, folder: Path) -> Any:
        return config_without_vision(read_config(folder / "config.json"))

    def run_encoder(self, features: Tensor, mask: Any) -> Tensor:
        encoded = self.encoder(features, ~mask)
        return encoded.last_hidden_state[~encoded.audio_mel_mask]

    def connect(self, clips: Sequence[Tensor]) -> Tensor:
        embedded = self.connector(inputs_embeds=torch.cat(list(clips))).split([len(clip) for clip in clips])
        last_id = torch.tensor([self.decoder.config.vocab_size - 1], device=self.compute.device)
        padding, tokens = self.connector(input_ids=last_id), self.whole.config.audio_soft_tokens_per_image
        return torch.cat([piece for clip in embedded for piece in (clip, padding.expand(tokens - len(clip), -1))])

    def look_up(self, ids: Tensor) -> tuple[Tensor, Tensor | None]:
        embeddings = self.decoder.embed_tokens(ids)
        # The ids above the text, such as the one that ends a clip, have their own tables.
        for table in (self.whole.model.embed_vision, self.connector):
            own = table(input_ids=ids.clamp(table.vocab_offset, table.vocab_offset + table.vocab_size - 1))
            embeddings = torch.where((ids >= table.vocab_offset)[..., None], own.to(embeddings.dtype), embeddings)
        in_table = ids < self.decoder.config.vocab_size_per_layer_input
        return embeddings, self.decoder.get_per_layer_inputs(ids * in_table)
