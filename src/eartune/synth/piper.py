"""Piper's voices, fetched from the Hugging Face Hub."""

import re

import numpy as np
import soxr
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError
from numpy.typing import NDArray

from eartune.core.errors import EartuneError
from eartune.core.files import read_json
from eartune.core.records import SAMPLE_RATE

_REPOSITORY = "rhasspy/piper-voices"
_VOICE_NAME = re.compile(r"(?P<locale>(?P<language>[a-z]+)_[A-Z]+)-(?P<speaker>\w+)-(?P<quality>\w+)")


class PiperVoice:
    def __init__(self, name: str) -> None:
        try:
            import onnxruntime
            import piper
        except ImportError as error:
            raise EartuneError(
                "Speech synthesis needs piper-tts, which is optional because it is GPL. "
                "Install eartune with its `synth` or `all` extra, or run: pip install piper-tts"
            ) from error
        self.name = name
        weights, config = _download(name)
        options = onnxruntime.SessionOptions()
        # One short clip cannot keep many threads busy, so callers speak one clip on each core instead.
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self._model = piper.PiperVoice(session, piper.PiperConfig.from_dict(read_json(config)))

    def speak(self, text: str, speed: float = 1.0) -> NDArray[np.float32]:
        from piper import SynthesisConfig

        pace = SynthesisConfig(length_scale=self._model.config.length_scale / speed)
        sentences = [sentence.audio_float_array for sentence in self._model.synthesize(text, pace)]
        if not sentences:
            raise EartuneError(f"The voice {self.name} finds nothing to say in {text!r}.")
        return soxr.resample(np.concatenate(sentences), self._model.config.sample_rate, SAMPLE_RATE)


def _download(name: str) -> tuple[str, str]:
    """The local paths of a voice's weights and its configuration."""
    parts = _VOICE_NAME.fullmatch(name)
    if not parts:
        raise EartuneError(f"{name!r} is not a Piper voice. Their names look like 'en_US-ljspeech-medium'.")
    weights = "{language}/{locale}/{speaker}/{quality}/{name}.onnx".format(name=name, **parts.groupdict())
    try:
        return hf_hub_download(_REPOSITORY, weights), hf_hub_download(_REPOSITORY, f"{weights}.json")
    except (EntryNotFoundError, HfHubHTTPError) as error:
        raise EartuneError(
            f"Could not fetch the voice {name} from {_REPOSITORY} on the Hugging Face Hub. "
            "Check its name and your connection."
        ) from error
