"""QLoRA: the LLM's frozen matrices are on the device as NF4, and are expanded for each use.

The originals stay in host memory. They are what the export merges into, so whatever a run reports is measured on
them, inside `full_precision`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.nn.utils import parametrize

from eartune.checkpoint.layer_names import is_routed_expert
from eartune.core.errors import EartuneError
from eartune.models.adapt.bitsandbytes import import_bitsandbytes
from eartune.models.adapt.parts import lora_candidates
from eartune.models.speech_lm import SpeechLM

# The rest of the device's free memory is for decoding.
_SHARE_FOR_ORIGINALS = 0.5


class FourBit(nn.Module):
    """A parametrization, so that layers keep their class: GPT-2's Conv1D and 3-D experts work as a Linear does."""

    def __init__(self, original: Tensor, expand: Any) -> None:
        super().__init__()
        # Plain attributes, which `Module.to` leaves where they are.
        self.original: Tensor | None = original
        self._shape, self._expand = original.shape, expand
        self.in_use: Tensor | None = None

    def forward(self, packed: Tensor) -> Tensor:
        if self.in_use is not None:
            return self.in_use.to(packed.device)
        return self._expand(packed).view(self._shape)


def quantize_llm(model: SpeechLM) -> None:
    """Call it while the model is in host memory: one matrix at a time goes to the device."""
    try:
        import_bitsandbytes()
        from bitsandbytes.functional import dequantize_4bit, quantize_4bit
    except ImportError:
        raise EartuneError("llm.quantize needs bitsandbytes. Install it: pip install bitsandbytes") from None
    llm = model.parts()["llm"]
    linear = {f"{name}.weight" for name in lora_candidates(llm, model.spec.never_trained)}
    for name, weight in list(llm.named_parameters()):
        if name in linear or (is_routed_expert(name) and weight.ndim > 1):
            original = weight.requires_grad_(False).data
            matrix = original.to(model.compute.device).reshape(-1, original.shape[-1]).contiguous()
            weight.data, state = quantize_4bit(matrix, quant_type="nf4", compress_statistics=True)
            layer, _, attribute = name.rpartition(".")
            four_bit = FourBit(original, partial(dequantize_4bit, quant_state=state))
            parametrize.register_parametrization(llm.get_submodule(layer), attribute, four_bit, unsafe=True)
            weight.original_size = original.numel()  # type: ignore[attr-defined]


@contextmanager
def full_precision(model: SpeechLM) -> Iterator[None]:
    """Compute with the original weights. Those that the device has no room for are copied to it for each use."""
    weights = [weight for weight in _four_bit_weights(model) if weight.in_use is None]
    room = _SHARE_FOR_ORIGINALS * model.compute.free_bytes() if weights else 0
    try:
        for weight in weights:
            if (original := weight.original) is not None:
                room -= original.nbytes
                weight.in_use = original.to(model.compute.device) if room > 0 else original
        yield
    finally:
        for weight in weights:
            weight.in_use = None


def release_originals(model: SpeechLM) -> None:
    """The model computes in 4 bits from now on, and cannot be exported."""
    for weight in _four_bit_weights(model):
        weight.original = None


def _four_bit_weights(model: SpeechLM) -> list[FourBit]:
    return [module for module in model.modules() if isinstance(module, FourBit)]
