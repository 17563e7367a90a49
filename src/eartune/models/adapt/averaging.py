"""Weighted means of one run's checkpoints, as their merged weights would average.

The mean of LoRA's two factors is not the mean of their products. That is exactly one LoRA of the summed rank, with
the factors set side by side, so a mean is decoded, saved and exported like any checkpoint, and nothing is merged first.
"""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path

import torch
from safetensors import safe_open
from torch import Tensor

from eartune.checkpoint.layer_names import lora_factor
from eartune.models.strict import explained, refuse_mismatch


def blend(shares: Mapping[Path, float]) -> Iterator[tuple[str, Tensor]]:
    """Each tensor of the weighted sum of checkpoint files, one at a time, so memory does not grow with their number."""
    with ExitStack() as stack:
        opened = {}
        for file in shares:
            with explained(file):
                opened[file] = stack.enter_context(safe_open(file, "pt"))
        names = set(next(iter(opened.values())).keys())
        for file, stored in opened.items():
            refuse_mismatch(file, names - set(stored.keys()), set(stored.keys()) - names, [])
        for name in sorted(names):
            weighted = ((shares[file], stored.get_tensor(name)) for file, stored in opened.items())
            match lora_factor(name):
                case (_, "A"):
                    yield name, torch.cat([tensor for _, tensor in weighted])
                case (_, "B"):
                    yield name, torch.cat([share * tensor for share, tensor in weighted], dim=1)
                case _:
                    share, first = next(weighted)
                    total = share * first.float()
                    for share, tensor in weighted:
                        total += share * tensor.float()
                    yield name, total.to(first.dtype)


@torch.no_grad()
def load_blend(weights: Mapping[str, Tensor], shares: Mapping[Path, float]) -> None:
    """Put a mean, or a single checkpoint, into a model's tensors. LoRA's rank follows, so training must be over."""
    file, loaded = next(iter(shares)), set()
    for name, tensor in blend(shares):
        refuse_mismatch(file, [], [] if name in weights else [name], [])
        if tensor.shape == weights[name].shape:
            weights[name].copy_(tensor)
        else:
            refuse_mismatch(file, [], [], [] if lora_factor(name) else [name])
            weights[name].grad, weights[name].data = None, tensor.to(weights[name])
        loaded.add(name)
    refuse_mismatch(file, weights.keys() - loaded, [], [])
