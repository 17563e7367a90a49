"""Kokoro's voices: one model, and a file of style vectors for each voice."""

import textwrap
import unicodedata
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soxr
from numpy.typing import NDArray

from eartune.checkpoint.source import read_config
from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE
from eartune.synthesis.runtime import SeededSession, download, for_espeak, require_extra

_REPOSITORY = "onnx-community/Kokoro-82M-v1.0-ONNX"
_MODEL_FILES = ("onnx/model.onnx", "tokenizer.json")
_RATE = 24_000
# A voice has a style vector for each length of input.
_LENGTHS, _STYLE_WIDTH = 510, 256
# By the first letter of a voice's name. The Japanese and Chinese voices do not use espeak-ng's phonemes.
_ESPEAK_VOICES = {"a": "en-us", "b": "en", "e": "es", "f": "fr", "h": "hi", "i": "it", "p": "pt-br"}
# Sounds that espeak-ng writes in English, and that the model was taught under other signs.
_ENGLISH_SOUNDS = str.maketrans("ʲrxɬ", "jɹkl")


class KokoroVoice:
    licence = "Apache-2.0"
    speakers = 1

    def __init__(self, name: str, open_session: Callable[[Path], SeededSession]) -> None:
        """`name` is one like af_heart, or such a voice's .bin file. `open_session` lets voices share the model."""
        require_extra()
        import piper_tts

        file = Path(name).expanduser()
        self.name = f"kokoro:{file.stem}"
        if not (espeak_voice := _ESPEAK_VOICES.get(file.stem[:1])):
            raise EartuneError(
                f"{self.name} is not supported. A Kokoro voice's name starts with its language, one of "
                f"{', '.join(_ESPEAK_VOICES)}, as in kokoro:af_heart."
            )
        self.language: str | None = espeak_voice[:2]
        if file.suffix != ".bin":
            file = download(_REPOSITORY, f"voices/{name}.bin", self.name)
        if not file.is_file() or file.stat().st_size != 4 * _LENGTHS * _STYLE_WIDTH:
            raise EartuneError(f"this is not one of the files under voices/ in {_REPOSITORY}.", file)
        self._styles = np.fromfile(file, np.float32).reshape(_LENGTHS, 1, _STYLE_WIDTH)
        beside = [file.absolute().parent.parent / each for each in _MODEL_FILES]
        is_whole = all(path.is_file() for path in beside)
        weights, tokenizer = beside if is_whole else [download(_REPOSITORY, each, self.name) for each in _MODEL_FILES]
        self._ids = read_config(tokenizer)["model"]["vocab"]
        self._session = open_session(weights)
        # espeak-ng has one state for the whole process, and going through Piper takes the lock that guards it.
        config = piper_tts.PiperConfig(0, 1, _RATE, espeak_voice, {}, piper_tts.PhonemeType.ESPEAK)
        self._phonemizer = piper_tts.PiperVoice(None, config)

    def speak(self, text: str, speed: float = 1.0, seed: int = 0) -> NDArray[np.float32]:
        sentences = self._phonemizer.phonemize(for_espeak(text, self.language))
        phonemes = unicodedata.normalize("NFC", " ".join(map("".join, sentences)))
        if self.language == "en":
            phonemes = phonemes.translate(_ENGLISH_SOUNDS)
        known = "".join(each if each in self._ids else unicodedata.normalize("NFD", each) for each in phonemes)
        pieces = [np.empty(0, np.float32)]
        for piece in textwrap.wrap("".join(filter(self._ids.get, known)), _LENGTHS - 1):
            ids = np.array([[0, *map(self._ids.get, piece), 0]])
            inputs = {"input_ids": ids, "style": self._styles[len(piece)], "speed": np.array([speed], np.float32)}
            pieces.append(self._session.run(inputs, seed))
        return soxr.resample(np.concatenate(pieces), _RATE, SAMPLE_RATE)
