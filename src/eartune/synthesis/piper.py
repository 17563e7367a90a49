"""Piper's voices, from the Hugging Face Hub or from a file."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from eartune.core.errors import EartuneError
from eartune.core.files import read_json
from eartune.core.records import SAMPLE_RATE
from eartune.synthesis.runtime import SeededSession, download, for_espeak, require_extra
from eartune.synthesis.voice import UNSTATED

_REPOSITORY = "rhasspy/piper-voices"
_VOICE_NAME = re.compile(r"(?P<locale>(?P<language>[a-z]+)_[A-Z]+)-(?P<speaker>\w+)-(?P<quality>\w+)")


class PiperVoice:
    def __init__(self, name: str) -> None:
        """`name` is one like en_US-ljspeech-medium, or an .onnx file with its .onnx.json beside it."""
        require_extra()
        import piper_tts

        if name.endswith(".onnx"):
            weights, config = Path(name).expanduser(), Path(f"{name}.json").expanduser()
            self.licence = _stated_licence(weights.with_name("MODEL_CARD"))
        else:
            weights, config, self.licence = _download(name)
        try:
            self._config = piper_tts.PiperConfig.from_dict(read_json(config))
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise EartuneError(f"a Piper voice's settings should be here, and are not ({error}).", config) from None
        self.name, self.speakers = weights.stem, self._config.num_speakers
        locale = _VOICE_NAME.fullmatch(self.name)
        self.language: str | None = locale["language"] if locale else self._config.espeak_voice.partition("-")[0]
        self._session = SeededSession(weights)
        self._phonemizer = piper_tts.PiperVoice(None, self._config)

    def speak(self, text: str, speed: float = 1.0, seed: int = 0) -> NDArray[np.float32]:
        config = self._config
        scales = np.array([config.noise_scale, config.length_scale / speed, config.noise_w_scale], np.float32)
        speaker: dict[str, Any] = {"sid": np.array([seed % self.speakers])} if self.speakers > 1 else {}
        sentences = [np.empty(0, np.float32)]
        for phonemes in filter(None, self._phonemizer.phonemize(for_espeak(text, self.language))):
            ids = self._phonemizer.phonemes_to_ids(phonemes)
            inputs = {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}
            sentences.append(self._session.run(inputs | speaker, seed + len(sentences)))
        return soxr.resample(np.concatenate(sentences), config.sample_rate, SAMPLE_RATE)


def _download(name: str) -> tuple[Path, Path, str]:
    """A voice's weights, its configuration and its licence."""
    parts = _VOICE_NAME.fullmatch(name)
    if not parts:
        raise EartuneError(
            f"{name!r} is not a voice. Their names look like en_US-ljspeech-medium, my-voice.onnx, kokoro:af_heart "
            "or endpoint:MODEL:VOICE."
        )
    folder = "{language}/{locale}/{speaker}/{quality}".format(**parts.groupdict())
    weights, config = (download(_REPOSITORY, f"{folder}/{name}{suffix}", name) for suffix in (".onnx", ".onnx.json"))
    licence = UNSTATED
    with suppress(EartuneError):
        licence = _stated_licence(download(_REPOSITORY, f"{folder}/MODEL_CARD", name))
    return weights, config, f"{licence}; see https://huggingface.co/{_REPOSITORY}/blob/main/{folder}/MODEL_CARD"


def _stated_licence(card: Path) -> str:
    text = card.read_text(encoding="utf-8", errors="replace") if card.is_file() else ""
    return stated[1].strip() if (stated := re.search(r"^\* License: *(\S.*)", text, re.MULTILINE)) else UNSTATED
