"""What the voices that run on this machine share: the optional packages, the Hub, onnxruntime and espeak-ng."""

import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from eartune.core.errors import EartuneError
from eartune.core.hub import download_file

# A prime, so that a tensor longer than this does not repeat it in step with its rows.
_NOISE_LENGTH = 65_537


def require_extra() -> None:
    try:
        for package in ("piper_tts", "onnx", "onnxruntime"):
            import_module(package)
    except ImportError as error:
        raise EartuneError(
            "Speech synthesis needs piper-tts, which is optional because it is GPL. "
            "Install eartune with its `synth` or `all` extra, or run: pip install piper-tts onnx"
        ) from error


def download(repository: str, file: str, voice: str) -> Path:
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

    try:
        return download_file(repository, file)
    except (EntryNotFoundError, HfHubHTTPError) as error:
        raise EartuneError(
            f"Could not fetch the voice {voice} from {repository} on the Hugging Face Hub. "
            "Check its name and your connection, or give the voice's file."
        ) from error


def for_espeak(text: str, language: str | None) -> str:
    """espeak-ng reads the letters A and I as the unstressed words, and text in double brackets as phonemes."""
    text = re.sub(r"[\[\]]", " ", text)
    if language != "en":
        return text
    text = re.sub(r"(?<=\b[A-Z] )I\b(?!')|\bI(?= [A-Z]\b)", "eye", text)
    return re.sub(r"\bA\b", "eigh", text)


class SeededSession:
    """An ONNX model whose random numbers follow from a seed, whatever else it ran before or is running now."""

    def __init__(self, file: Path) -> None:
        import onnx
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # One short clip cannot keep many threads busy, so callers speak one clip on each core instead.
        options.intra_op_num_threads = 1
        try:
            model = onnx.load(file, load_external_data=False)
            self._noises = list(_make_noise_an_input(model.graph))
            source = model.SerializeToString() if self._noises else str(file)
            self._session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
        # The errors of protobuf and onnxruntime have no narrower base in common.
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise EartuneError(f"this voice cannot be loaded ({cause}). Download or copy it again.", file) from None

    def run(self, inputs: dict[str, Any], seed: int) -> np.ndarray:
        rng = np.random.default_rng(seed)
        noises = {name: rng.standard_normal(_NOISE_LENGTH, np.float32) for name in self._noises}
        return np.ravel(self._session.run(None, inputs | noises)[0])


def _make_noise_an_input(graph: Any) -> Iterator[str]:
    """Replace each RandomNormalLike with a new input, repeated to fill the shape. Yields the inputs' names."""
    from onnx import TensorProto, helper

    for place, node in reversed(list(enumerate(graph.node))):
        if node.op_type != "RandomNormalLike":
            continue
        noise, like, result = f"noise_{place}", node.input[0], node.output[0]
        zero, one, length, size, counting, index, flat, shape = (f"{noise}.{step}" for step in range(8))
        steps = [
            helper.make_node("Constant", [], [zero], value_int=0),
            helper.make_node("Constant", [], [one], value_int=1),
            helper.make_node("Size", [noise], [length]),
            helper.make_node("Size", [like], [size]),
            helper.make_node("Range", [zero, size, one], [counting]),
            helper.make_node("Mod", [counting, length], [index]),
            helper.make_node("Gather", [noise, index], [flat]),
            helper.make_node("Shape", [like], [shape]),
            helper.make_node("Reshape", [flat, shape], [result]),
        ]
        del graph.node[place]
        for step in reversed(steps):
            graph.node.insert(place, step)
        graph.input.append(helper.make_tensor_value_info(noise, TensorProto.FLOAT, [_NOISE_LENGTH]))
        yield noise
