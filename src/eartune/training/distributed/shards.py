"""The LLM's layers, their gradients and their optimizer state, divided among the ranks by FSDP2.

FSDP2 changes a module for good, so it is given copies. They stand in for the layers during a step, and the layers' own
parameters are views of this rank's shards. The optimizer thus sees plain tensors, and inside `whole` decoding, saving
and exporting see a plain model.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from eartune.models.adapt.parts import layer_stack
from eartune.models.speech_lm import SpeechLM
from eartune.training.distributed.ranks import Ranks, failures_explained


class Shards:
    """With `ranks.sharded` off it holds no layer, and changes nothing."""

    def __init__(self, model: SpeechLM, ranks: Ranks) -> None:
        self._ranks = ranks
        self._stack = layer_stack(model.parts()["llm"]) if ranks.sharded else nn.ModuleList()
        self._layers, self._copies = list(self._stack), nn.ModuleList()
        self._sharded: dict[nn.Parameter, Any] = {}
        if ranks.sharded:
            self._shard(model.compute.device)

    def __contains__(self, parameter: nn.Parameter) -> bool:
        return parameter in self._sharded

    @contextmanager
    def stepping(self) -> Iterator[None]:
        """Every rank must run as many packs in here. Afterwards each shard has its gradient, summed over the ranks."""
        self._place(list(self._copies))
        try:
            with failures_explained():
                yield
        finally:
            self._place(self._layers)
        self._view_shards()
        for parameter, sharded in self._sharded.items():
            if sharded.grad is not None:
                parameter.grad, sharded.grad = sharded.grad.to_local(), None

    @contextmanager
    def whole(self) -> Iterator[None]:
        """What is done to the weights in here is lost afterwards."""
        self._join()
        try:
            yield
        finally:
            self._view_shards()

    def _join(self) -> None:
        for parameter in self._sharded:
            parameter.data = self.gather(parameter, parameter.data)

    def close(self) -> None:
        """Make the model whole for good."""
        self._join()
        self._sharded, self._copies = {}, nn.ModuleList()

    def gather(self, parameter: nn.Parameter, shard: Tensor) -> Tensor:
        """The whole of a tensor that is divided as `parameter` is. Every rank must ask."""
        if parameter not in self._sharded or not shard.ndim:
            return shard
        like = self._sharded[parameter]
        with failures_explained():
            spread = type(like.data).from_local(
                shard, like.device_mesh, like.placements, shape=like.shape, stride=like.stride()
            )
            return spread.full_tensor()

    def divide(self, parameter: nn.Parameter, whole: Tensor) -> Tensor:
        if parameter not in self._sharded or not whole.ndim:
            return whole
        rows = -(-len(whole) // self._ranks.size)
        return whole[self._ranks.rank * rows : (self._ranks.rank + 1) * rows].clone()

    def _shard(self, device: torch.device) -> None:
        # These take a second to import, which a run in one process should not pay.
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.fsdp import fully_shard, share_comm_ctx

        mesh = init_device_mesh(device.type, (self._ranks.size,))
        for layer in self._layers:
            copy: Any = fully_shard(deepcopy(layer).train(), mesh=mesh, reshard_after_forward=True)
            # A sum, because each rank's loss is divided by the whole step's token count already.
            copy.set_gradient_divide_factor(1.0)
            copy.set_force_sum_reduction_for_comms(True)
            self._copies.append(copy)
            for parameter, sharded in zip(layer.parameters(), copy.parameters(), strict=True):
                self._sharded[parameter], parameter.data = sharded, sharded.detach().to_local()
        copies: Any = list(self._copies)
        share_comm_ctx(copies)

    def _view_shards(self) -> None:
        for parameter, sharded in self._sharded.items():
            parameter.data = sharded.detach().to_local()

    def _place(self, layers: list[nn.Module]) -> None:
        for index, layer in enumerate(layers):
            self._stack[index] = layer


@contextmanager
def as_if_sharded(model: SpeechLM, sharded: bool) -> Iterator[None]:
    """For sizing packs beforehand: the whole weights take the room that shards and their optimizer state will."""
    # The first layer still trains, so that the backward pass runs through all of them.
    layers = layer_stack(model.parts()["llm"])[1:] if sharded else nn.ModuleList()
    paused = nn.ParameterList(parameter for parameter in layers.parameters() if parameter.requires_grad)
    paused.requires_grad_(False)
    try:
        yield
    finally:
        paused.requires_grad_(True)
