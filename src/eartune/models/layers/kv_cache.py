"""Keys and values of the rows being decoded, one slot for each, and the two layouts that use them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eartune.models.layers.attention import Segments, visibility
from eartune.models.layers.audio_attention import attend_to_frames
from eartune.models.pack import Pack


class KVCache:
    """Storage appears when a layer first writes, so any layer may have any number and width of heads."""

    def __init__(self, slots: int) -> None:
        self.slots = slots
        # Counted, because a recorded graph holds the storage's address.
        self.allocations = 0
        self._stored: dict[nn.Module, Tensor] = {}
        self._cleared: dict[nn.Module, int] = {}
        # [slots, 1, 1, frames], additive. There is none until some row's audio is less than a whole window.
        self.audio_mask: Tensor | None = None

    def stored(self, layer: nn.Module, rows: int) -> Tensor:
        """[2 (keys, values), the first `rows` slots, heads, positions, width]"""
        # Zeros, since a masked position still poisons the sum if it holds a NaN. A slot gets them at its first use, so
        # that a CPU never touches the memory of slots that stay idle.
        if rows > (cleared := self._cleared.get(layer, 0)):
            self._stored[layer][:, cleared:rows], self._cleared[layer] = 0, rows
        return self._stored[layer][:, :rows]

    def write(
        self, layer: nn.Module, slots: Tensor, positions: Tensor, key: Tensor, value: Tensor, rows: int, span: int
    ) -> None:
        """Store one key and value for each slot and position. `rows` and `span` are above every one of those."""
        self.reserve(layer, key, span, _room_for(span))
        keys, values = self.stored(layer, rows)
        keys[slots, :, positions], values[slots, :, positions] = key, value

    def reserve(self, layer: nn.Module, like: Tensor, span: int, room: int) -> None:
        """If a slot has fewer positions than `span`, give it `room`."""
        old = self._stored.get(layer)
        if old is None or old.shape[3] < span:
            self.allocations += 1
            self._stored[layer] = like.new_empty(2, self.slots, like.shape[1], room, like.shape[2])
            if old is not None:
                rows = self._cleared.pop(layer)
                self.stored(layer, rows)[..., : old.shape[3], :] = old[:, :rows]

    def move(self, sources: Sequence[int], targets: Sequence[int]) -> None:
        for stored in self._stored.values():
            stored[:, targets] = stored[:, sources]
        if self.audio_mask is not None:
            self.audio_mask[targets] = self.audio_mask[sources]


def _room_for(positions: int) -> int:
    return (positions + positions // 8 + 95) // 64 * 64


class Prefill:
    """Attention within a pack of prompts, which also puts each row's keys and values in its slot."""

    def __init__(self, cache: KVCache, pack: Pack, slots: Sequence[int]) -> None:
        self.cache, self.slots, self._pack = cache, slots, pack
        lengths = [len(place) for place in pack.places]
        self._rows, self._span = max(slots) + 1, max(lengths)
        self._tokens = torch.as_tensor(np.concatenate(pack.places), device=pack.ids.device)
        self._token_slots = torch.as_tensor(np.repeat(slots, lengths), device=pack.ids.device)
        self._positions = pack.positions[self._tokens]

    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        own = key[self._tokens], value[self._tokens]
        self.cache.write(layer, self._token_slots, self._positions, *own, self._rows, self._span)
        return self._pack.layout.attend(layer, query, key, value, scale, window)


class AudioPrefill:
    """Puts the keys and values of each row's audio in its slot, which has room for a window of `frames`."""

    def __init__(self, prefill: Prefill, audio: Segments, frames: int, like: Tensor) -> None:
        cache, self._rows, self._frames = prefill.cache, max(prefill.slots) + 1, frames
        self._cache, self._slots = cache, torch.tensor(prefill.slots, device=like.device)
        lengths = [len(own) for own in audio.keys]
        self._whole = len(like) == sum(lengths) == len(lengths) * frames
        if cache.audio_mask is None and self._whole:
            return
        if cache.audio_mask is None:
            cache.audio_mask, cache.allocations = like.new_zeros(cache.slots, 1, 1, frames), cache.allocations + 1
        places = (
            np.concatenate(audio.keys),
            np.repeat(prefill.slots, lengths),
            np.concatenate([*map(np.arange, lengths)]),
        )
        self._keys, self._key_slots, self._positions = (torch.as_tensor(each, device=like.device) for each in places)
        weights = 0 if audio.weights is None else audio.weights.log()[self._keys].to(like.dtype)
        cache.audio_mask[self._slots] = -torch.inf
        cache.audio_mask[self._key_slots, 0, 0, self._positions] = weights

    def store(self, layer: nn.Module, key: Tensor, value: Tensor) -> None:
        self._cache.reserve(layer, key, self._frames, self._frames)
        for stored, states in zip(self._cache.stored(layer, self._rows), (key, value), strict=True):
            if self._whole:
                stored[self._slots] = states.unflatten(0, (-1, self._frames)).transpose(1, 2)
            else:
                stored[self._key_slots, :, self._positions] = states[self._keys]


class Step:
    """Attention for new tokens in some slots. `places` numbers each slot's tokens from 0, if it has several.

    `rows`, `span` and `width` are above every slot, position and place.
    """

    def __init__(
        self,
        cache: KVCache,
        slots: Tensor,
        positions: Tensor,
        rows: int,
        span: int,
        places: Tensor | int = 0,
        width: int = 1,
    ) -> None:
        self._cache, self._slots, self._positions, self._rows, self._span = cache, slots, positions, rows, span
        self._cells, self._width = slots * width + places, width
        self._reach = positions.new_zeros(rows * width).index_copy_(0, self._cells, positions).view(rows, width)
        self._masks: dict[tuple[int | None, int], Tensor] = {}

    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        self._cache.write(layer, self._slots, self._positions, key, value, self._rows, self._span)
        copies = query.shape[1] // key.shape[1] if self._width > 1 else 1
        if (window, copies) not in self._masks:
            self._masks[window, copies] = visibility(self._reach.repeat(1, copies), self._span, window, query)
        return self.attend_stored(layer, query, scale, self._masks[window, copies])

    @cached_property
    def audio_mask(self) -> Tensor | None:
        if (mask := self._cache.audio_mask) is None:
            return None
        mask = mask[: self._rows]
        # A CPU's step is mostly the reading of these keys. A GPU's graph has one shape.
        return mask[..., : int(mask.isfinite().sum(-1).max())] if mask.is_cpu else mask

    def attend_stored(self, layer: nn.Module, query: Tensor, scale: float | None, mask: Tensor | None) -> Tensor:
        """Only whole windows of audio have no mask."""
        keys, values = self._cache.stored(layer, self._rows)[..., : None if mask is None else mask.shape[-1], :]
        # The queries go to their slots: gathering the keys instead would copy the whole cache at every step.
        spread = query.new_zeros(self._rows * self._width, *query.shape[1:]).index_copy_(0, self._cells, query)
        # Query heads that share keys pose as several queries of one head, so each key is read once.
        by_head = spread.unflatten(0, (self._rows, self._width)).transpose(1, 2)
        grouped = by_head.reshape(self._rows, keys.shape[1], -1, query.shape[2])
        attend = attend_to_frames if mask is None else F.scaled_dot_product_attention
        output = attend(grouped, keys, values, mask, scale=scale)
        return output.reshape(*by_head.shape[:3], -1).transpose(1, 2).flatten(0, 1).index_select(0, self._cells)
