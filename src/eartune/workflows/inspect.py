"""What a checkpoint holds, from its config and its safetensors headers alone."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from eartune.core.files import StrPath
from eartune.models.adapter_layout import is_adapter, read_adapter
from eartune.models.coverage import check_coverage
from eartune.models.families.registry import family_of
from eartune.models.inventory import NOT_LOADED, StoredTensor, stored_tensors
from eartune.models.source import locate
from eartune.recipe.schema import LoRA

# A frozen weight is bfloat16. A trained one is float32, with a gradient and two moments. NF4 adds its block scales.
_FROZEN_BYTES, _TRAINED_BYTES, _FOUR_BIT_BYTES = 2, 16, 0.516


def inspect(model: StrPath) -> dict[str, Any]:
    """No weights are read or downloaded. `passed` is false if the tensors and the config disagree."""
    folder = locate(model, weights=False)
    if is_adapter(folder):
        return {"model": str(model), "family": "adapter", "passed": True, "adapter": read_adapter(folder).model_dump()}
    family = family_of(folder)
    tensors = stored_tensors(folder, family)
    findings = list(check_coverage(folder, family, tensors))
    parts = [part for part in ("encoder", "connector", "llm", NOT_LOADED) if any(t.part == part for t in tensors)]
    return {
        "model": str(model),
        "family": family,
        "passed": all(finding.holds for finding in findings),
        **_sizes(tensors),
        "parts": {part: _describe([tensor for tensor in tensors if tensor.part == part]) for part in parts},
        "coverage": [finding._asdict() for finding in findings],
        "training_memory": _training_memory([tensor for tensor in tensors if tensor.part != NOT_LOADED]),
    }


def _sizes(tensors: Sequence[StoredTensor]) -> dict[str, int]:
    parameters, size = sum(t.parameters for t in tensors), sum(t.size_bytes for t in tensors)
    return {"tensors": len(tensors), "parameters": parameters, "bytes": size}


def _describe(tensors: Sequence[StoredTensor]) -> dict[str, Any]:
    patterns = Counter((re.sub(r"(?<=\.)\d+(?=\.)", "N", t.name), t.dtype, tuple(t.shape)) for t in tensors)
    return {
        **_sizes(tensors),
        "lora_candidates": dict(Counter(t.lora_layer.rpartition(".")[2] for t in tensors if t.lora_layer)),
        "patterns": [
            {"pattern": pattern, "count": count, "dtype": dtype, "shape": list(shape)}
            for (pattern, dtype, shape), count in sorted(patterns.items())
        ],
    }


def _training_memory(tensors: Sequence[StoredTensor]) -> list[dict[str, Any]]:
    """Weights, gradients and optimizer. Activations take what is left, since packs are sized to fit."""

    def count(chosen: Callable[[StoredTensor], bool]) -> int:
        return sum(tensor.parameters for tensor in tensors if chosen(tensor))

    connector, encoder, llm = (
        sum(t.parameters for t in tensors if t.part == part and t.may_train) for part in ("connector", "encoder", "llm")
    )
    lora = LoRA().rank * sum(sum(t.shape) for t in tensors if t.lora_layer and t.part == "llm")
    plans = {
        "llm.train=lora": (connector, lora, 0),
        "llm.train=lora llm.quantize=true": (connector, lora, count(lambda t: t.has_four_bit_form)),
        "llm.train=lora encoder.train=full": (connector + encoder, lora, 0),
        "llm.train=full encoder.train=full": (connector + encoder + llm, 0, 0),
    }
    return [
        {
            "settings": settings,
            "trained": opened + added,
            "bytes": round(
                _FROZEN_BYTES * (count(bool) - opened - packed)
                + _TRAINED_BYTES * (opened + added)
                + _FOUR_BIT_BYTES * packed
            ),
        }
        for settings, (opened, added, packed) in plans.items()
    ]
