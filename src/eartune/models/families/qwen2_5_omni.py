"""Qwen2.5-Omni's thinker. Its encoder ends in the projection, so it has no connector of its own.

With no image in a row, the three axes of its rotary positions are equal, and plain positions are exact.
"""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eartune.checkpoint.source import read_config
from eartune.models.families.qwen2_audio import whisper_frames
from eartune.models.families.upstream import UpstreamModel
from eartune.models.families.upstream_processor import HOP, UpstreamProcessor, upstream_class


class ThinkerProcessor(UpstreamProcessor):
    def load_upstream(self, folder: Path) -> Any:
        # Transformers 5.17 reads this of both, even when there is no image.
        unused = SimpleNamespace(merge_size=1)
        return self.assemble_upstream(folder, image_processor=unused, video_processor=unused)


class Thinker(UpstreamModel):
    connector_name = None
    # vLLM gives it positions on three axes, which embeddings do not carry.
    vllm_routes = ("audio",)
    unloaded = r"^(talker|token2wav|code2wav)\."

    @classmethod
    def load_config(cls, folder: Path) -> Any:
        stored = read_config(folder / "config.json")
        return upstream_class(cls.upstream_name).config_class.from_dict(stored.get("thinker_config", stored))

    @classmethod
    def load_weights(cls, folder: Path, dtype: torch.dtype, **options: Any) -> Any:
        whole = super().load_weights(folder, dtype, **options)
        # It would only take memory on the device. The export copies it from the base.
        _towers(whole).visual = None
        return whole

    @property
    def encoder(self) -> Any:
        return _towers(self.whole).audio_tower

    @property
    def decoder(self) -> Any:
        return getattr(self.whole.model, "language_model", self.whole.model)

    def run_encoder(self, features: Tensor, mask: Any) -> Tensor:
        return self.whole.get_audio_features(features, feature_attention_mask=mask).last_hidden_state


def _towers(thinker: Any) -> Any:
    """Transformers 5.17 keeps them beside the text model."""
    return thinker if "audio_tower" in dict(thinker.named_children()) else thinker.model


class Qwen25OmniProcessor(ThinkerProcessor):
    upstream_name = "Qwen2_5OmniProcessor"

    def count_tokens(self, samples: int) -> int:
        return whisper_frames(samples) // 2

    def features(self, wave: np.ndarray, **options: Any) -> dict[str, Tensor]:
        # Upstream pads to 300 s and drops the padding's frames. No real frame reaches past four hops of it.
        return super().features(wave, max_length=(len(wave) // HOP + 4) * HOP)


class Qwen25Omni(Thinker):
    family = "qwen2_5_omni"
    upstream_name = "Qwen2_5OmniThinkerForConditionalGeneration"
    processor_class = Qwen25OmniProcessor
    # The talker's voices: a pickle, which is never read.
    copied = ("spk_dict.pt",)
