"""What Gemma 3n and Gemma 4 share: every layer takes a further input that is looked up from the token ids."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from eartune.models.families.languages import language_name
from eartune.models.families.upstream import UpstreamModel
from eartune.models.families.upstream_processor import UpstreamProcessor
from eartune.models.layers.attention import Layout
from eartune.models.pack import Pack
from eartune.models.processor import AUDIO


class GemmaProcessor(UpstreamProcessor):
    takes_long_clips = False

    def load_upstream(self, folder: Path) -> Any:
        return self.assemble_upstream(folder, image_processor=None, video_processor=None)

    def transcription_prompt(self, language: str | None) -> str:
        name = language and language_name(language)
        spoken = f"{name} into {name} text" if name else "its original language"
        return f"Transcribe the following speech segment in {spoken}. Only output the transcription, with no newlines."


class Gemma(UpstreamModel):
    connector_name = "embed_audio"
    vllm_routes = ("audio",)

    @classmethod
    def load_weights(cls, folder: Path, dtype: torch.dtype, **options: Any) -> Any:
        whole = super().load_weights(folder, dtype, **options)
        # The encoder inherits the claim, and raises when it is taken up.
        whole.model.audio_tower.supports_gradient_checkpointing = False
        return whole

    @abstractmethod
    def look_up(self, ids: Tensor) -> tuple[Tensor, Tensor | None]:
        """The embeddings of [1, tokens] ids, and their per-layer inputs."""

    def forward_packed(self, pack: Pack, clips: Sequence[Tensor], layout: Layout) -> Tensor:
        text, per_layer = self.look_up(pack.ids.masked_fill(pack.ids == AUDIO, self.processor.audio_id)[None])
        embeddings = text[0].index_copy(0, pack.audio_at, self.connect(clips).to(text.dtype))
        return self.run_decoder(embeddings, pack.positions, layout, per_layer_inputs=per_layer)

    def decode_step(self, ids: Tensor, positions: Tensor, layout: Layout) -> Tensor:
        embeddings, per_layer = self.look_up(ids[None])
        return self.run_decoder(embeddings[0], positions, layout, per_layer_inputs=per_layer)
