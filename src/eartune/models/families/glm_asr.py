"""GLM-ASR: a Whisper-like encoder over padded 30 s windows, four frames to a token, and a Llama."""

from typing import Any

from torch import Tensor

from eartune.models.families.qwen2_audio import whisper_frames
from eartune.models.families.upstream import UpstreamModel, unpadded
from eartune.models.families.upstream_processor import UpstreamProcessor

_FRAMES_PER_TOKEN = 4


class GlmAsrProcessor(UpstreamProcessor):
    upstream_name = "GlmAsrProcessor"
    takes_several_clips = False

    def count_tokens(self, samples: int) -> int:
        return whisper_frames(samples) // _FRAMES_PER_TOKEN

    def end_of_turn(self) -> int:
        # Its template closes no turn: an answer ends where the user's next one opens.
        return self.tokenizer.convert_tokens_to_ids("<|user|>")


class GlmAsr(UpstreamModel):
    family = "glm_asr"
    upstream_name = "GlmAsrForConditionalGeneration"
    processor_class = GlmAsrProcessor

    def run_encoder(self, features: Tensor, mask: Any) -> Tensor:
        stacked = self.encoder(features).last_hidden_state.unflatten(1, (-1, _FRAMES_PER_TOKEN)).flatten(2)
        return unpadded(stacked, (mask.sum(-1) + 1) // 2 // _FRAMES_PER_TOKEN)
