"""Proof, on the loaded weights, that the fast way through a model computes what its own forward does."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from os.path import commonprefix
from typing import Any

import torch
import transformers
from torch import Tensor

from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE, TRANSCRIBE, Request
from eartune.models.layers.kv_cache import KVCache, Prefill, Step
from eartune.models.pack import build_pack
from eartune.models.processor import AUDIO
from eartune.models.speech_lm import SpeechLM
from eartune.models.token_row import TokenRow

# Relative error of the logits: against the native forward, and for one row when only another row changes.
_TOLERANCES = {torch.float32: (1e-3, 1e-4), torch.bfloat16: (8e-2, 2e-2)}

_REQUEST = Request("check", (), TRANSCRIBE, language="en")


@torch.no_grad()
def require_upstream_agreement(model: SpeechLM) -> None:
    """Refuse a model whose prompt, encoder or connector gives here what it does not give in its makers' own code."""
    wave = _noise(model, 1.3)
    row = model.processor.row(_REQUEST, [len(wave)])
    if not (upstream := model.upstream_forward(wave, "en")):
        return
    prompt, logits = upstream
    if row.prompt != prompt:
        fault = f"its prompt differs from token {len(commonprefix([row.prompt, prompt]))} on"  # noqa: RUF071
    else:
        # Only from the audio on: a long opening would hide a fault in it.
        start = prompt.index(AUDIO)
        error = _error(model.native_logits([row], model.encode([wave]))[0, start:].float(), logits[start:].float())
        if error <= _TOLERANCES[model.compute.dtype][0]:
            return
        fault = f"its logits differ by {error:.1e}"
    raise EartuneError(
        f"eartune does not run this model as Transformers {transformers.__version__} does: {fault}. Its results "
        "could not be trusted. Restore the files that were published together, or upgrade eartune and Transformers.",
        model.sources[0],
    )


@torch.no_grad()
def why_unpackable(model: SpeechLM) -> str | None:
    """None if packing and the built-in back end are exact for this model."""
    config = model.llm.config.get_text_config()
    # These differ from plain attention only on rows longer than a quick check can try.
    kinds = set(getattr(config, "layer_types", None) or ())
    if other := kinds - {"full_attention", "sliding_attention", "moe", "mlp"}:
        return f"it has {', '.join(sorted(other))} layers, which would let packed examples see each other"
    slides = "sliding_attention" in kinds if kinds else bool(getattr(config, "sliding_window", None))
    with model.compute.autocast():
        rows, clips = _sample(model)
        native = model.native_logits(rows, clips).float()
        expected = [logits[len(row.prompt) - 1 : len(row.inputs)] for row, logits in zip(rows, native, strict=True)]
        try:
            return _compare(model, rows, clips, expected, slides)
        except (RuntimeError, TypeError, ValueError, IndexError, KeyError, AttributeError) as error:
            return f"its forward does not take packed input ({type(error).__name__}: {str(error).splitlines()[0]})"


@torch.no_grad()
def can_capture(model: SpeechLM) -> bool:
    """A CUDA graph cannot hold a step that waits for a value from the GPU, as routing to experts often does."""
    if model.compute.device.type != "cuda" or model.unpackable:
        return False
    with model.compute.autocast(), warnings.catch_warnings(action="ignore"):
        step, mode = _next_step(model, *_sample(model)), torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("error")
        try:
            step()
        except RuntimeError:
            return False
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    return True


def _noise(model: SpeechLM, seconds: float) -> Tensor:
    samples = int(seconds * SAMPLE_RATE)
    wave = 0.1 * torch.randn(samples, generator=torch.Generator().manual_seed(samples))
    # On the 16-bit grid, since one processor passes audio through a wav file.
    return ((wave * 32768).round() / 32768).to(model.compute.device)


def _sample(model: SpeechLM) -> tuple[list[TokenRow], list[Tensor]]:
    waves = [_noise(model, seconds) for seconds in (0.5, 0.9)]
    texts = ("one two three four", "five six seven")
    rows = [model.processor.row(_REQUEST, [len(wave)], text) for wave, text in zip(waves, texts, strict=True)]
    return rows, model.encode(waves)


def _compare(
    model: SpeechLM, rows: list[TokenRow], clips: list[Tensor], native: list[Tensor], slides: bool
) -> str | None:
    against_native, against_itself = _TOLERANCES[model.compute.dtype]
    packed, windows = _packed_logits(model, rows, clips)
    other_first = replace(rows[0], target=rows[0].target[-2::-1] + rows[0].target[-1:])
    disturbed, _ = _packed_logits(model, [other_first, rows[1]], [-clips[0], clips[1]])
    if (error := _error(disturbed[1], packed[1])) > against_itself:
        return f"packed examples see each other (changing one moved another's logits by {error:.1e})"
    if (error := max(map(_error, packed, native))) > against_native:
        return f"packed logits differ from its own forward's by {error:.1e}"
    if slides and not any(windows):
        return "it keeps its sliding window in a mask that packing does not build"
    if (error := _error(_next_step(model, rows, clips)(), torch.stack([row[1] for row in native]))) > against_native:
        return f"logits from the key-value cache differ from its own forward's by {error:.1e}"
    return None


def _packed_logits(model: SpeechLM, rows: list[TokenRow], clips: list[Tensor]) -> tuple[list[Tensor], set[int | None]]:
    pack = build_pack(rows, model.shares_prefix, model.compute.device)
    windows = set()

    class Watched:
        def attend(self, *arguments: Any) -> Tensor:
            windows.add(arguments[-1])
            return pack.layout.attend(*arguments)

    hidden = model.forward_packed(pack, clips, Watched())
    answers = [place[len(row.prompt) - 1 :] for row, place in zip(rows, pack.places, strict=True)]
    return [model.logits(hidden[places]) for places in answers], windows


def _next_step(model: SpeechLM, rows: list[TokenRow], clips: list[Tensor]) -> Callable[[], Tensor]:
    device, cache = model.compute.device, KVCache(len(rows))
    pack = build_pack([replace(row, target=[]) for row in rows], model.shares_prefix, device)
    model.forward_packed(pack, clips, Prefill(cache, pack, range(len(rows))))
    ids = torch.tensor([row.target[0] for row in rows], device=device)
    positions = torch.tensor([len(row.prompt) for row in rows], device=device)
    step = Step(cache, torch.arange(len(rows), device=device), positions, len(rows), int(positions.max()) + 1)
    return lambda: model.logits(model.decode_step(ids, positions, step))


def _error(found: Tensor, expected: Tensor) -> float:
    # A softmax ignores the mean, which can dwarf the differences that matter.
    found, expected = found - found.mean(-1, keepdim=True), expected - expected.mean(-1, keepdim=True)
    return float(((found - expected).norm() / expected.norm()).nan_to_num(torch.inf))
