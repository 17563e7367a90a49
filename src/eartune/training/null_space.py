"""Keeps an encoder's updates out of the directions that general audio uses most.

A few directions carry most of a layer's input, for any speech. A change along them moves every voice and language at
once, and one across them can still learn what is new. The idea is Adam-NSCL's (arXiv 2103.07113).
"""

from collections.abc import Sequence
from functools import cache, partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from eartune.models.audio_encoder import AudioEncoder, EncoderInput
from eartune.models.speech_lm import SpeechLM

_SKETCHED_CLIPS = 64


class Held(NamedTuple):
    """Orthonormal `directions` of a layer's input, in columns, and what the base's weight makes of them."""

    directions: Tensor
    outputs: Tensor


@torch.no_grad()
def main_directions(model: SpeechLM, audio: Sequence[EncoderInput], share: float) -> dict[str, Held]:
    """By the name of each linear weight that trains in the encoder. `share` is of the layer's smaller width."""
    encoder, sketches, sketched_as = model.parts()["encoder"], dict[str, Tensor](), dict[str, str]()
    layers = {f"{name}.weight": each for name, each in encoder.named_modules() if isinstance(each, nn.Linear)}
    counts = {name: int(share * min(each.weight.shape)) for name, each in layers.items() if each.weight.requires_grad}
    last_name, last_input = "", torch.empty(0)

    @cache
    def probes(width: int, count: int) -> Tensor:
        return torch.randn(width, 2 * count, generator=torch.Generator().manual_seed(0)).to(model.compute.device)

    def sketch(name: str, layer: nn.Linear, inputs: tuple[Tensor, ...]) -> None:
        """The inputs' covariance times a random matrix has its main directions, and is far smaller."""
        nonlocal last_name, last_input
        # Queries, keys and values share their input.
        if inputs[0] is not last_input or counts[name] > counts[last_name]:
            last_name, last_input = name, inputs[0]
            rows = last_input.reshape(-1, layer.in_features).float()
            with model.compute.autocast(False):
                sketches[name] = sketches.get(name, 0) + rows.T @ (rows @ probes(layer.in_features, counts[name]))
        sketched_as[name] = last_name

    hooks = [layers[name].register_forward_pre_hook(partial(sketch, name)) for name, count in counts.items() if count]
    AudioEncoder(model.eval(), training=True).encode(audio[:_SKETCHED_CLIPS])
    for hook in hooks:
        hook.remove()
    found = {name: torch.linalg.svd(each.cpu().double(), full_matrices=False).U for name, each in sketches.items()}
    directions = {name: found[first][:, : counts[name]].float().contiguous() for name, first in sketched_as.items()}
    return {name: Held(own, layers[name].weight.cpu() @ own) for name, own in directions.items()}


class NullSpace:
    def __init__(self, model: SpeechLM, held: dict[str, Held]) -> None:
        encoder, device = model.parts()["encoder"], model.compute.device
        self._held = {
            encoder.get_parameter(name): Held(*(each.to(device) for each in own)) for name, own in held.items()
        }

    @torch.no_grad()
    def project_gradients(self) -> None:
        for weight, (directions, _) in self._held.items():
            if weight.grad is not None:
                weight.grad.addmm_(weight.grad @ directions, directions.T, alpha=-1)

    @torch.no_grad()
    def restore(self) -> None:
        """Adam scales each element alone, so its step strays back into the held directions."""
        for weight, (directions, outputs) in self._held.items():
            weight.addmm_(weight @ directions - outputs, directions.T, alpha=-1)
