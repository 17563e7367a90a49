"""Runs a model that is being trained as its base, with no second copy of the frozen weights."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch
from peft.tuners.lora import LoraLayer
from safetensors.torch import load_file
from torch import Tensor, nn

from eartune.checkpoint.layer_names import lora_factor


@contextmanager
def as_base(model: nn.Module, changing: Mapping[str, Tensor], saved: Path | None) -> Iterator[None]:
    """LoRA is switched off, and tensors that change in place get the values that were `saved` before training."""
    in_place = {name: tensor for name, tensor in changing.items() if not lora_factor(name)}
    if in_place and saved is None:
        raise RuntimeError(f"{next(iter(in_place))} trains in place, so call save_reference before training")
    before = load_file(saved) if saved and in_place else {}
    with ExitStack() as undo, torch.no_grad():
        # Autocast keeps its copies of trained weights, and does not see that their data is swapped.
        torch.clear_autocast_cache()
        undo.callback(torch.clear_autocast_cache)
        for name, tensor in in_place.items():
            undo.callback(setattr, tensor, "data", tensor.data)
            tensor.data = before[name].to(tensor.device)
        for module in model.modules():
            undo.callback(setattr, module, "training", module.training)
        # These are undone before the modes are, since PEFT sets its dropout's mode as it switches an adapter on.
        for module in model.modules():
            if isinstance(module, LoraLayer):
                undo.callback(module.enable_adapters, True)
                module.enable_adapters(False)
        model.eval()
        yield
