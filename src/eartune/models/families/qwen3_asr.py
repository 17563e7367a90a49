"""Qwen3-ASR. The user's turn is audio alone, a prompt is context in the system turn, and answers name a language."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from eartune.checkpoint.source import read_config
from eartune.core.errors import EartuneError
from eartune.core.records import TRANSCRIBE, Request
from eartune.models.chat import CLIP_MARK
from eartune.models.families.languages import language_name
from eartune.models.families.upstream import UpstreamModel
from eartune.models.families.upstream_processor import HOP, UpstreamProcessor
from eartune.models.processor import CLIP, MessagePart, chat

_MARKER = "<asr_text>"
# Where its name for a language is not Whisper's.
_OWN_NAMES = {"Tagalog": "Filipino"}


def chunked_tokens(samples: int, config: Any) -> int:
    """Each chunk of the spectrogram is halved three times on its own, rounding up."""
    chunk = 2 * config.audio_config.n_window
    whole, rest = divmod(samples // HOP, chunk)
    return whole * -(-chunk // 8) + -(-rest // 8)


class Qwen3AsrProcessor(UpstreamProcessor):
    upstream_name = "Qwen3ASRProcessor"
    takes_several_clips, lists_every_turn = False, True

    def count_tokens(self, samples: int) -> int:
        return chunked_tokens(max(samples, self.upstream.feature_extractor.min_length), self.config)

    def transcription_prompt(self, language: str | None) -> str:
        return ""

    def upstream_inputs(self, wave: np.ndarray, language: str) -> Any:
        return self.upstream.apply_transcription_request(wave, language=language)

    def render(self, user: str, system: str | None, language: str | None) -> str:
        context = "\n".join(filter(None, [system, user.replace(CLIP, "")]))
        name = language and language_name(language)
        name = name and self.as_text(_OWN_NAMES.get(name, name))
        return super().render(CLIP, context, language) + (f"language {name}{_MARKER}" if name else "")

    def chat_turns(self, request: Request, clips: Sequence[MessagePart]) -> list[dict[str, Any]]:
        context = request.prompt.replace(CLIP_MARK, "") if request.prompt != TRANSCRIBE else None
        turns = chat("\n".join(filter(None, [request.system_prompt, context])), clips)
        opening = self.render(CLIP, None, request.language).rpartition("assistant\n")[2]
        return [*turns, {"role": "assistant", "content": opening}] if opening else turns

    def target_ids(self, request: Request, text: str) -> list[int]:
        # With no language in the prompt the model names one, and "None" is its word for an unknown one.
        return self.tokenize("" if request.language else f"language None{_MARKER}") + super().target_ids(request, text)

    def text(self, ids: Sequence[int]) -> str:
        marker = self.tokenizer.convert_tokens_to_ids(_MARKER)
        return super().text(ids[ids.index(marker) + 1 :] if marker in ids else ids)


class Qwen3Asr(UpstreamModel):
    family = "qwen3_asr"
    upstream_name = "Qwen3ASRForConditionalGeneration"
    processor_class = Qwen3AsrProcessor

    @classmethod
    def load_config(cls, folder: Path) -> Any:
        if "thinker_config" in read_config(folder / "config.json"):
            raise EartuneError(
                "this is the layout of the qwen-asr package, which Transformers does not read. Use the same model "
                "as converted for Transformers, whose name ends in -hf.",
                folder,
            )
        return super().load_config(folder)

    def run_encoder(self, features: Tensor, mask: Any) -> Tensor:
        return self.encoder(features, input_features_mask=mask).last_hidden_state
