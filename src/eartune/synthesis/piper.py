"""Piper's voices, from the Hugging Face Hub or from a file."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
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
# In the order that a voice takes them, with the values for one that states none.
_SCALES = {"noise_scale": 0.667, "length_scale": 1.0, "noise_w": 0.8}


class PiperModel:
    """A voice that takes phonemes. It needs none of Piper's own code."""

    def __init__(self, name: str) -> None:
        """`name` is one like en_US-ljspeech-medium, or an .onnx file with its .onnx.json beside it."""
        if name.endswith(".onnx"):
            self.weights, self.config_file = Path(name).expanduser(), Path(f"{name}.json").expanduser()
        else:
            self.weights, self.config_file = (_download(name, f"{name}{suffix}") for suffix in (".onnx", ".onnx.json"))
        with _settings_explained(self.config_file):
            self.config = read_json(self.config_file)
            self.speakers: int = self.config["num_speakers"]
            self._rate, self._ids = self.config["audio"]["sample_rate"], self.config["phoneme_id_map"]
            scales = _SCALES | self.config.get("inference", {})
            self._scales = np.array([scales[name] for name in _SCALES], np.float64)
        self._session = SeededSession(self.weights)

    def speak_phonemes(self, phonemes: str, speed: float, seed: int, noise: float) -> NDArray[np.float32]:
        ids = [each for sign in f"^{phonemes}" if sign in self._ids for each in (*self._ids[sign], *self._ids["_"])]
        return self.speak_ids([[*ids, *self._ids["$"]]], speed, seed, noise)

    def speak_ids(
        self, sentences: Sequence[list[int]], speed: float, seed: int, noise: float = 1
    ) -> NDArray[np.float32]:
        """`noise` scales how much the voice varies its sounds and their lengths."""
        settings: dict[str, Any] = {"scales": (self._scales * [noise, 1, noise] / [1, speed, 1]).astype(np.float32)}
        if self.speakers > 1:
            settings["sid"] = np.array([seed % self.speakers])
        spoken = [np.empty(0, np.float32)]
        for ids in sentences:
            inputs = {"input": np.array([ids]), "input_lengths": np.array([len(ids)])}
            spoken.append(self._session.run(inputs | settings, seed + len(spoken)))
        return soxr.resample(np.concatenate(spoken), self._rate, SAMPLE_RATE)


class PiperVoice:
    def __init__(self, name: str) -> None:
        require_extra()
        import piper

        self._model = model = PiperModel(name)
        self.name, self.speakers, self.licence = model.weights.stem, model.speakers, _licence(name)
        with _settings_explained(model.config_file):
            config = piper.PiperConfig.from_dict(model.config)
        locale = _VOICE_NAME.fullmatch(self.name)
        self.language: str | None = locale["language"] if locale else config.espeak_voice.partition("-")[0]
        self._phonemizer = piper.PiperVoice(None, config)

    def speak(self, text: str, speed: float = 1.0, seed: int = 0) -> NDArray[np.float32]:
        sentences = filter(None, self._phonemizer.phonemize(for_espeak(text, self.language)))
        return self._model.speak_ids(list(map(self._phonemizer.phonemes_to_ids, sentences)), speed, seed)


@contextmanager
def _settings_explained(file: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise EartuneError(f"a Piper voice's settings should be here, and are not ({error}).", file) from None


def _download(name: str, file: str) -> Path:
    return download(_REPOSITORY, f"{_folder(name)}/{file}", name)


def _folder(name: str) -> str:
    if not (parts := _VOICE_NAME.fullmatch(name)):
        raise EartuneError(
            f"{name!r} is not a voice. Their names look like en_US-ljspeech-medium, my-voice.onnx, kokoro:af_heart "
            "or endpoint:MODEL:VOICE."
        )
    return "{language}/{locale}/{speaker}/{quality}".format(**parts.groupdict())


def _licence(name: str) -> str:
    if name.endswith(".onnx"):
        return _stated_licence(Path(name).expanduser().with_name("MODEL_CARD"))
    licence = UNSTATED
    with suppress(EartuneError):
        licence = _stated_licence(_download(name, "MODEL_CARD"))
    return f"{licence}; see https://huggingface.co/{_REPOSITORY}/blob/main/{_folder(name)}/MODEL_CARD"


def _stated_licence(card: Path) -> str:
    text = card.read_text(encoding="utf-8", errors="replace") if card.is_file() else ""
    return stated[1].strip() if (stated := re.search(r"^\* License: *(\S.*)", text, re.MULTILINE)) else UNSTATED
