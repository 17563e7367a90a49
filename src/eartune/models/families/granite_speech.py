"""Granite Speech: a Conformer, a Q-Former over blocks of frames, and Granite, in 3.x with a LoRA for audio.

That LoRA is always on here, so it is added to the weights on loading. The export ships it unchanged beside weights
that do not hold it, as the base does.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import FeatureExtractionMixin, GenerationConfig

from eartune.checkpoint.layer_names import lora_factor
from eartune.checkpoint.source import read_config, weight_files
from eartune.core.errors import EartuneError
from eartune.models.adapt.merge import WeightDelta, lora_updates
from eartune.models.families.granite_features import GraniteFeatures
from eartune.models.families.upstream import UpstreamModel
from eartune.models.families.upstream_processor import UpstreamProcessor
from eartune.models.processor import CLIP
from eartune.models.strict import explained, load_companion, read_tensors, refuse_mismatch

_LORA_WEIGHTS = "adapter_model.safetensors"


class GraniteSpeechProcessor(UpstreamProcessor):
    upstream_name = "GraniteSpeechProcessor"

    def load_upstream(self, folder: Path) -> Any:
        with explained(folder):
            stored, _ = FeatureExtractionMixin.get_feature_extractor_dict(folder)
        return self.assemble_upstream(folder, audio_processor=GraniteFeatures(stored))

    def count_tokens(self, samples: int) -> int:
        return self.upstream.audio_processor.count_tokens(samples)

    def transcription_prompt(self, language: str | None) -> str:
        return "can you transcribe the speech into a written format?"

    def content(self, text: str) -> str:
        return text.replace(CLIP, self.upstream.audio_token)

    def features(self, wave: np.ndarray, **options: Any) -> dict[str, Tensor]:
        return {"input_features": self.upstream.audio_processor([wave]).input_features}

    def upstream_inputs(self, wave: np.ndarray, language: str) -> Any:
        turns = [{"role": "user", "content": self.upstream.audio_token + self.transcription_prompt(language)}]
        text = self.tokenizer.apply_chat_template(
            turns, chat_template=self.template, tokenize=False, add_generation_prompt=True
        )
        return self.upstream(text, wave, return_tensors="pt")


class GraniteSpeech(UpstreamModel):
    family = "granite_speech"
    upstream_name = "GraniteSpeechForConditionalGeneration"
    processor_class = GraniteSpeechProcessor
    encoder_name, connector_name = "encoder", "projector"
    masks_padding = False
    copied = (_LORA_WEIGHTS,)

    @classmethod
    def load_weights(cls, folder: Path, dtype: torch.dtype, **options: Any) -> Any:
        # Given the folder, Transformers would attach the LoRA and then report on its tensors alone.
        whole = super().load_weights(folder, dtype, state_dict=read_tensors(*weight_files(folder)))
        if (folder / "generation_config.json").is_file():
            whole.generation_config = load_companion(GenerationConfig, folder)
        for name, update in _bundled_updates(whole, folder).items():
            weight = whole.model.language_model.get_parameter(name)
            weight.data = update.applied_to(weight.data).to(weight.dtype)
        return whole

    def run_encoder(self, features: Tensor, mask: Any) -> Tensor:
        return self.encoder(features).last_hidden_state[0]

    def connect(self, clips: Sequence[Tensor]) -> Tensor:
        blocks = [F.pad(clip, (0, 0, 0, -len(clip) % self.connector.window_size)) for clip in clips]
        return self.connector(torch.cat(blocks)[None])[0]

    def exported_changes(self) -> dict[str, WeightDelta]:
        bundled = _bundled_updates(self.whole, self.sources[0])
        return {name: change.less(bundled.get(_in_llm(name))) for name, change in super().exported_changes().items()}


def _in_llm(stored_name: str) -> str:
    return re.sub(r".*language_model\.(model\.)?", "", stored_name)


def _bundled_updates(whole: Any, folder: Path) -> dict[str, WeightDelta]:
    """What the bundled LoRA adds to each weight, by the weight's name within the LLM."""
    file = folder / _LORA_WEIGHTS
    if not file.is_file():
        if whole.config.has_lora_adapter:
            raise EartuneError(f"the config says has_lora_adapter, but {file.name} is missing. Restore it.", folder)
        return {}
    settings = read_config(folder / "adapter_config.json")
    if unusual := [key for key in ("use_dora", "use_rslora", "rank_pattern", "alpha_pattern") if settings.get(key)]:
        raise EartuneError(f"the bundled LoRA sets {unusual[0]}, which eartune cannot merge. Merge it first.", folder)
    tensors = {_in_llm(name): tensor for name, tensor in read_tensors(file).items()}
    updates = lora_updates(tensors, settings["lora_alpha"] / settings["r"], file)
    named = settings["target_modules"]
    targets = re.compile(named if isinstance(named, str) else rf"(.*\.)?({'|'.join(map(re.escape, named))})")
    shapes = {
        f"{name}.weight": (layer.out_features, layer.in_features)
        for name, layer in whole.model.language_model.named_modules()
        if targets.fullmatch(f"language_model.model.{name}")
    }
    unused = [*(updates.keys() - shapes.keys()), *(name for name in tensors if not lora_factor(name))]
    misshapen = [name for name in shapes.keys() & updates.keys() if shapes[name] != updates[name].tensor().shape]
    refuse_mismatch(file, shapes.keys() - updates.keys(), unused, misshapen)
    return updates
