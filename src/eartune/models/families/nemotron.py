"""Nemotron 3.5 Transcribe: a speech and a speaker encoder side by side, and a hybrid of Mamba, experts and attention.

Transformers names the tensors that it leaves out, the speculative head among them. The export keeps them.
"""

from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from eartune.checkpoint.source import read_header, weight_files
from eartune.models.adapt.merge import WeightDelta, merged_state
from eartune.models.families.upstream import UpstreamModel, unpadded
from eartune.models.families.upstream_processor import HOP, UpstreamProcessor
from eartune.models.strict import refuse_mismatch

_EMBEDDINGS = "llm.model.embed_tokens.weight"


class NemotronProcessor(UpstreamProcessor):
    upstream_name = "Nemotron3_5TranscribeProcessor"
    takes_several_clips = audio_first = False

    def count_tokens(self, samples: int) -> int:
        return -(-(samples // HOP) // self.upstream.subsampling_factor)


class Nemotron(UpstreamModel):
    family = "nemotron"
    upstream_name = "Nemotron3_5TranscribeForConditionalGeneration"
    processor_class = NemotronProcessor
    # vLLM has NeMo's models only through a plugin.
    vllm_routes = ("embeddings",)
    # The speaker branch convolves over padding, and a threshold follows it.
    masks_padding = False

    @classmethod
    def load_config(cls, folder: Path) -> Any:
        """NeMo's config gives Transformers no sizes, so it assumes 30B. Find that out before building as much."""
        config = super().load_config(folder)
        shape = [config.text_config.vocab_size, config.text_config.hidden_size]
        stored = [read_header(file).get(_EMBEDDINGS) for file in weight_files(folder)]
        refuse_mismatch(folder, [], [], [_EMBEDDINGS for entry in stored if entry and entry["shape"] != shape])
        return config

    def run_encoder(self, features: Tensor, mask: Any) -> Tensor:
        # Upstream keeps this encoder in float32.
        with self.compute.autocast(enabled=False):
            frames = self.encoder(features, input_features_mask=mask).last_hidden_state
        return unpadded(frames, -(-mask.sum(-1) // self.encoder.config.subsampling_factor))

    def exported_changes(self) -> dict[str, WeightDelta]:
        """NeMo stores as one matrix what Transformers splits into the encoder's query, key and value."""
        changed = super().exported_changes()
        for index, layer in enumerate(self.encoder.asr_encoder.layers):
            if (name := f"perception.encoder.asr_encoder.layers.{index}.attn.w_qkv.weight") in changed:
                changed[name] = WeightDelta(partial(_fused, layer.self_attn), is_update=False)
        return changed


def _fused(attention: nn.Module) -> Tensor:
    merged = merged_state(attention)
    return torch.cat([merged[f"{kind}_proj.weight"] for kind in "qkv"])
