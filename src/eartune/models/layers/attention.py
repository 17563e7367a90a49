"""Attention over a flat sequence of many examples, plugged into Transformers' attention interface.

A forward call that passes `layout=` has its attention done by that layout. Any other call is Transformers' own
scaled dot-product attention, so a model's native `forward` and `generate` keep working as the reference.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from eartune.models.layers.audio_attention import attend_to_frames

_NAME = "eartune"
# Beyond this many keys a mask is large, and the kernels skip whole tiles if they are told that it is a triangle.
_LONG_KEYS = 512


class Layout(Protocol):
    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        """All tensors are [tokens, heads, width]. `window` is the layer's sliding window, if it has one."""
        ...


def accept_layouts(model: Any) -> None:
    AttentionInterface.register(_NAME, _dispatch)
    AttentionMaskInterface.register(_NAME, sdpa_mask)
    if model.config._attn_implementation == "sdpa":
        model.set_attn_implementation({"": _NAME})


def no_mask(device: torch.device) -> Tensor:
    """Transformers passes a 4-D mask on untouched, and so builds no mask that is quadratic in the pack."""
    return torch.empty((1, 1, 1, 1), dtype=torch.bool, device=device)


def _dispatch(
    layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Any, layout: Layout | None = None, **options: Any
) -> tuple[Tensor, None]:
    if layout is None:
        return sdpa_attention_forward(layer, query, key, value, mask, **options)
    query, key, value = (states.squeeze(0).transpose(0, 1).to(value.dtype) for states in (query, key, value))
    return layout.attend(layer, query, key, value, options.get("scaling"), options.get("sliding_window"))[None], None


def visibility(reach: Tensor, keys: int, window: int | None, like: Tensor) -> Tensor:
    """An additive mask [rows, 1, queries, keys] in which each query sees the keys up to its `reach`."""
    behind = reach[:, None, :, None] - torch.arange(keys, device=reach.device)
    hidden = (behind < 0) | (behind >= window) if window else behind < 0
    return like.new_zeros(hidden.shape).masked_fill_(hidden, -torch.inf)


class _Block(NamedTuple):
    """The runs of one attention call. `reach` is None if every query sees every key."""

    queries: Tensor
    keys: Tensor
    reach: Tensor | None
    # Whether query n sees just the keys up to n, for which the kernels need no mask.
    triangular: bool


class Segments:
    """Each run of queries attends to its own list of keys, at a cost linear in the number of runs.

    The runs lie end to end in the flat sequence. Runs of like length share one padded attention call; the padding
    exists only inside that call. When causal, a run's queries are the last of its keys. Queries after the last run are
    filler, and what they get has no meaning. A key counts as many times as its entry in `weights` says.
    """

    def __init__(
        self,
        lengths: Sequence[int],
        keys: Sequence[np.ndarray],
        causal: bool,
        device: torch.device,
        weights: Tensor | None = None,
    ) -> None:
        starts = np.cumsum([0, *lengths])
        restore = np.empty(starts[-1], dtype=np.int64)
        self._blocks: list[_Block] = []
        self._masks: dict[tuple[int, int | None, int], Tensor] = {}
        self._causal, self.keys, self.weights, filled = causal, keys, weights, 0
        for group in _group_by_length(lengths, [len(own) for own in keys], device):
            query_counts = np.array([lengths[run] for run in group])[:, None]
            key_counts = np.array([len(keys[run]) for run in group])[:, None]
            width = key_counts.max()
            triangular = causal and weights is None and width > _LONG_KEYS and query_counts.max() > 0.75 * width
            # In a triangle, the keys before a run's own get stand-in queries.
            leads = key_counts - query_counts if triangular else 0 * key_counts
            steps = np.clip(np.arange(width if triangular else query_counts.max()) - leads, 0, query_counts - 1)
            key_index = np.zeros((len(group), width), dtype=np.int64)
            for row, run in enumerate(group):
                key_index[row, : len(keys[run])] = keys[run]
                restore[starts[run] : starts[run + 1]] = filled + leads[row] + np.arange(lengths[run])
                filled += steps.shape[1]
            reach = key_counts - query_counts + steps if causal else key_counts - 1
            masked = causal or weights is not None or key_counts.min() < width
            self._blocks.append(
                _Block(
                    torch.as_tensor(starts[group][:, None] + steps, device=device),
                    torch.as_tensor(key_index, device=device),
                    torch.as_tensor(reach, device=device) if masked else None,
                    bool(triangular),
                )
            )
        self._restore = torch.as_tensor(restore, device=device)

    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        if (shared := query.shape[1] // key.shape[1]) > 1 and not query.is_cpu:
            # The fused GPU kernel that takes a mask does not take grouped heads.
            key, value = key.repeat_interleave(shared, 1), value.repeat_interleave(shared, 1)
        if len(query) > len(self._restore):
            self._restore = F.pad(self._restore, (0, len(query) - len(self._restore)))
        outputs = []
        for number, block in enumerate(self._blocks):
            triangular = block.triangular and not window
            states = _gather(query, block.queries), _gather(key, block.keys), _gather(value, block.keys)
            mask = None if triangular else self._mask(number, window, query)
            if self._causal:
                grouped = query.shape[1] != key.shape[1]
                output = F.scaled_dot_product_attention(
                    *states, mask, is_causal=triangular, scale=scale, enable_gqa=grouped
                )
            else:
                output = attend_to_frames(*states, mask, scale)
            outputs.append(output.transpose(1, 2).flatten(0, 1))
        return (outputs[0] if len(outputs) == 1 else torch.cat(outputs)).index_select(0, self._restore[: len(query)])

    def _mask(self, number: int, window: int | None, like: Tensor) -> Tensor | None:
        block, name = self._blocks[number], (number, window, like.element_size())
        if block.reach is not None and name not in self._masks:
            self._masks[name] = visibility(block.reach, block.keys.shape[1], window, like)
            if self.weights is not None:
                self._masks[name] += self.weights.log()[block.keys][:, None, None]
        return self._masks.get(name)


def _gather(states: Tensor, index: Tensor) -> Tensor:
    return states.index_select(0, index.flatten()).unflatten(0, index.shape).transpose(1, 2)


def _group_by_length(queries: Sequence[int], keys: Sequence[int], device: torch.device) -> list[list[int]]:
    # A CPU wants blocks that fit its cache and little padding; a GPU wants few launches.
    most_keys, least_share, small = (1 << 13, 0.6, 48) if device.type == "cpu" else (1 << 18, 0.4, 256)
    groups: list[list[int]] = []
    for run in sorted(range(len(queries)), key=lambda run: -queries[run]):
        first = groups[-1][0] if groups else run
        alike = queries[run] >= least_share * queries[first] or queries[first] <= small
        if groups and alike and (len(groups[-1]) + 1) * keys[first] <= most_keys:
            groups[-1].append(run)
        else:
            groups.append([run])
    return groups
