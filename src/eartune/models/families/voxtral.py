"""Voxtral. Its prompts come from mistral-common and not from a template, and every 30 s window is 375 tokens."""

import base64
import io
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from torch import Tensor

from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE, TRANSCRIBE, Request
from eartune.models.families.languages import TWO_LETTER_CODES, find_language, language_code, no_such_language
from eartune.models.families.upstream import UpstreamModel
from eartune.models.families.upstream_processor import SHORTEST, UpstreamProcessor
from eartune.models.processor import CLIP


class VoxtralProcessor(UpstreamProcessor):
    upstream_name = "VoxtralProcessor"

    def control_tokens(self) -> list[str]:
        # Its tokenizer never reads text as a control token.
        return []

    def end_of_turn(self) -> int:
        return self.tokenizer.eos_token_id

    def count_tokens(self, samples: int) -> int:
        encoder = self.config.audio_config
        in_window = encoder.max_source_positions * encoder.hidden_size // encoder.intermediate_size
        return -(-samples // self.upstream.feature_extractor.n_samples) * in_window

    def upload_task(self, request: Request) -> str | None:
        is_plain = request.prompt == TRANSCRIBE and not request.system_prompt and len(request.audio) == 1
        return "transcribe" if is_plain else None

    def language_code(self, language: str) -> str:
        if not (code := find_language(language, TWO_LETTER_CODES)):
            raise EartuneError(no_such_language("Voxtral", language, TWO_LETTER_CODES))
        return code

    def lacks_language(self, language: str) -> bool:
        return bool(language_code(language)) and not find_language(language, TWO_LETTER_CODES)

    def features(self, wave: np.ndarray, **options: Any) -> dict[str, Tensor]:
        extractor = self.upstream.feature_extractor
        padded = np.pad(wave, (0, -len(wave) % extractor.n_samples))
        mel = extractor(padded, sampling_rate=SAMPLE_RATE, truncation=False, return_tensors="pt").input_features[0]
        return {"input_features": mel.unflatten(1, (-1, extractor.nb_max_frames)).transpose(0, 1)}

    def upstream_inputs(self, wave: np.ndarray, language: str) -> Any:
        return self.upstream.apply_transcription_request(
            audio=[wave], model_id="voxtral", language=language, sampling_rate=SAMPLE_RATE, format=["wav"]
        )

    def tokenize_prompt(self, user: str, system: str | None, language: str | None) -> list[list[int]]:
        """Have mistral-common write the prompt for silent clips, and cut their tokens out."""
        from mistral_common.exceptions import MistralCommonException

        try:
            transcribes = user == CLIP + TRANSCRIBE and not system
            ids = self._transcription_ids(language) if transcribes else self._chat_ids(user, system)
        except (MistralCommonException, ValueError) as error:
            cause = " ".join(str(error).split("[")[0].split())
            raise EartuneError(f"Voxtral refuses this prompt ({cause}). Check the row's lang and prompts.") from None
        return [list(run) for is_audio, run in groupby(ids, self.audio_id.__eq__) if not is_audio]

    def _transcription_ids(self, language: str | None) -> list[int]:
        from mistral_common.protocol.transcription.request import TranscriptionRequest

        request = {"model": "voxtral", "file": _silence(), "language": language and self.language_code(language)}
        return self.tokenizer.tokenizer.encode_transcription(TranscriptionRequest.from_openai(request)).tokens

    def _chat_ids(self, user: str, system: str | None) -> list[int]:
        clip = {"type": "audio", "base64": base64.b64encode(_silence().read()).decode()}
        content = [clip if item["type"] == "audio" else item for item in self.content(user)]
        turns = [{"role": "system", "content": system}] if system else []
        return self.tokenizer.apply_chat_template([*turns, {"role": "user", "content": content}], return_dict=False)


def _silence() -> io.BytesIO:
    file = io.BytesIO()
    soundfile.write(file, np.zeros(SHORTEST), SAMPLE_RATE, format="wav")
    file.seek(0)
    return file


class Voxtral(UpstreamModel):
    family = "voxtral"
    upstream_name = "VoxtralForConditionalGeneration"
    processor_class = VoxtralProcessor

    @classmethod
    def load_config(cls, folder: Path) -> Any:
        if not find_spec("mistral_common"):
            fix = "Run: pip install 'mistral-common[audio]'"
            raise EartuneError(f"Voxtral's tokenizer needs mistral-common. {fix}", folder)
        return super().load_config(folder)

    def run_encoder(self, features: Tensor, mask: Any) -> Tensor:
        return self.encoder(features).last_hidden_state.reshape(-1, self.encoder.config.intermediate_size)
