"""Attention to Whisper's frames, which is over half of its work on a CPU."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional as F

# Scores of this size stay in the processor's cache.
_SCORES_AT_ONCE = 1 << 21
# The backward pass holds the scores: 0.65 GB a window for whisper-small, and 2.9 GB for large.
_MOST_HEADS_IN_TRAINING = 12


def attend_to_frames(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, scale: float | None) -> Tensor:
    """All are [rows, heads, positions, width]. `mask` is additive, and the same for all of a row's queries.

    It is not for an LLM, whose scores can be too large to round to bfloat16.
    """
    fits = not query.requires_grad or query.shape[1] <= _MOST_HEADS_IN_TRAINING
    grouped = query.shape[1] != key.shape[1]
    if grouped or not (fits and query.is_cpu and value.dtype == torch.bfloat16 and _products_are_faster()):
        return F.scaled_dot_product_attention(query, key, value, mask, scale=scale, enable_gqa=grouped)
    query = query if scale == 1 else query * (scale or query.shape[-1] ** -0.5)
    key, value, outputs = key.contiguous().mT, value.contiguous(), []
    for some in query.split(max(128, _SCORES_AT_ONCE * query.shape[-1] // key.numel()), 2):
        scores = some @ key
        outputs.append((scores if mask is None else scores.add_(mask)).softmax(-1, dtype=value.dtype) @ value)
    return torch.cat(outputs, 2)


@cache
def _products_are_faster() -> bool:
    """Without AMX, the fused kernel takes about twice as long as plain bfloat16 products."""
    return torch.cpu._is_avx512_bf16_supported() and not torch.cpu._is_amx_tile_supported()
