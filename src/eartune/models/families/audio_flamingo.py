"""Audio Flamingo 3: Qwen2-Audio's encoder over 30 s windows. It gives a transcript as a quotation in a sentence."""

import re
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from eartune.core.records import TRANSCRIBE, Request
from eartune.models.families.qwen2_audio import whisper_frames
from eartune.models.families.upstream import UpstreamModel, unpadded
from eartune.models.families.upstream_processor import UpstreamProcessor

_OPENING = r"The (?:spoken content of the|transcription of the|content of the input) audio is"
# The closing quote is missing when the length cap cut the answer off.
_QUOTATION = re.compile(rf"""{_OPENING}:?\s*(["'])(.*?)(?:\1\.?)?""", re.DOTALL)


class AudioFlamingoProcessor(UpstreamProcessor):
    upstream_name = "AudioFlamingo3Processor"
    takes_several_clips = audio_first = False

    def count_tokens(self, samples: int) -> int:
        return whisper_frames(samples) // 2

    def target_ids(self, request: Request, text: str) -> list[int]:
        quoted = request.prompt in (TRANSCRIBE, self.transcription_prompt(request.language))
        return super().target_ids(request, f'The spoken content of the audio is "{text}".' if quoted else text)

    def text(self, ids: Sequence[int]) -> str:
        text = super().text(ids)
        return found[2].strip() if (found := _QUOTATION.fullmatch(text)) else text


class AudioFlamingo(UpstreamModel):
    family = "audio_flamingo"
    upstream_name = "AudioFlamingo3ForConditionalGeneration"
    processor_class = AudioFlamingoProcessor

    def run_encoder(self, features: Tensor, mask: Any) -> Tensor:
        return unpadded(self.encoder(features, input_features_mask=mask).last_hidden_state, (mask.sum(-1) + 1) // 4)
