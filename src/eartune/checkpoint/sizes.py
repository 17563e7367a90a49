"""A checkpoint's sizes, and the memory that training it takes."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from eartune.checkpoint.inventory import StoredTensor

# A frozen weight is bfloat16. A trained one is float32, with a gradient and two moments. NF4 adds its block scales.
_FROZEN_BYTES, _TRAINED_BYTES, _FOUR_BIT_BYTES = 2, 16, 0.516


def total_sizes(tensors: Sequence[StoredTensor]) -> dict[str, int]:
    parameters, size = sum(t.parameters for t in tensors), sum(t.size_bytes for t in tensors)
    return {"tensors": len(tensors), "parameters": parameters, "bytes": size}


def describe_part(tensors: Sequence[StoredTensor]) -> dict[str, Any]:
    patterns = Counter((re.sub(r"(?<=\.)\d+(?=\.)", "N", t.name), t.dtype, tuple(t.shape)) for t in tensors)
    return {
        **total_sizes(tensors),
        "lora_candidates": dict(Counter(t.lora_layer.rpartition(".")[2] for t in tensors if t.lora_layer)),
        "patterns": [
            {"pattern": pattern, "count": count, "dtype": dtype, "shape": list(shape)}
            for (pattern, dtype, shape), count in sorted(patterns.items())
        ],
    }


def training_memory(tensors: Sequence[StoredTensor], lora_rank: int) -> list[dict[str, Any]]:
    """Weights, gradients and optimizer. Activations take what is left, since packs are sized to fit."""
    total, four_bit = total_sizes(tensors)["parameters"], sum(t.parameters for t in tensors if t.has_four_bit_form)
    connector, encoder, llm = (
        sum(t.parameters for t in tensors if t.part == part and t.may_train) for part in ("connector", "encoder", "llm")
    )
    lora = lora_rank * sum(sum(t.shape) for t in tensors if t.lora_layer and t.part == "llm")
    plans = {
        "llm.train=lora": (connector, lora, 0),
        "llm.train=lora llm.quantize=true": (connector, lora, four_bit),
        "llm.train=lora encoder.train=full": (connector + encoder, lora, 0),
        "llm.train=full encoder.train=full": (connector + encoder + llm, 0, 0),
    }
    return [
        {
            "settings": settings,
            "trained": opened + added,
            "bytes": round(
                _FROZEN_BYTES * (total - opened - packed) + _TRAINED_BYTES * (opened + added) + _FOUR_BIT_BYTES * packed
            ),
        }
        for settings, (opened, added, packed) in plans.items()
    ]
