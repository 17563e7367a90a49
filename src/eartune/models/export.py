"""Merged weights, written under the base checkpoint's own names, one tensor at a time."""

import math
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import torch
from peft.tuners.lora import LoraLayer
from safetensors import safe_open
from torch import Tensor, nn
from transformers.core_model_loading import revert_weight_conversion

from eartune.core.errors import EartuneError
from eartune.core.files import write_json
from eartune.models.device import Compute
from eartune.models.source import CARD_FILE, INDEX_FILE, model_files, read_config, read_header, weight_files

_DTYPE_NAMES = {torch.float16: "F16", torch.bfloat16: "BF16", torch.float32: "F32", torch.float64: "F64"}


class Change(NamedTuple):
    """A trained tensor, or a LoRA update to add to the base's. Computed on demand, so no second model is held."""

    tensor: Callable[[], Tensor]
    is_update: bool

    def applied_to(self, base: Tensor) -> Tensor:
        tensor = self.tensor().detach().cpu()
        return base.float() + tensor if self.is_update else tensor


def changes(module: nn.Module) -> dict[str, Change]:
    """What training changed, by the names that the module had before LoRA was added."""
    found = {
        name: Change(parameter.detach, is_update=False)
        for name, parameter in module.named_parameters(remove_duplicate=False)
        if parameter.requires_grad and ".lora_" not in name
    }
    for name, layer in module.named_modules():
        if isinstance(layer, LoraLayer):
            found[f"{name}.weight"] = Change(lambda layer=layer: layer.get_delta_weight("default"), is_update=True)  # type: ignore[misc]
    return found


def merged_state(module: nn.Module) -> dict[str, Tensor]:
    changed = changes(module)
    state = {
        name.replace(".base_layer.", "."): tensor.cpu()
        for name, tensor in module.state_dict().items()
        if ".lora_" not in name
    }
    return {name: (changed[name].applied_to(t) if name in changed else t).contiguous() for name, t in state.items()}


def export_pretrained(model: Any, base: Path, folder: Path, compute: Compute) -> None:
    """Write a Transformers model as its base's files with the changes merged in. No tensor of the base is lost."""
    stored = {name for file in weight_files(base) for name in read_header(file)}
    parameters = dict(model.named_parameters(remove_duplicate=False))
    renamed, lost = {}, {}
    for name, change in changes(model).items():
        if found := _stored_change(model, name, change, stored):
            renamed |= found
        else:
            lost[name] = parameters.get(name)
    # A tied tensor is stored under one of its names only.
    written = {id(tensor) for name, tensor in parameters.items() if name not in lost}
    if unplaced := [name for name, tensor in lost.items() if tensor is None or id(tensor) not in written]:
        raise EartuneError(f"the trained tensor {unplaced[0]} has no place in the base's files. Freeze it.", base)
    rewrite_checkpoint(base, folder, renamed, compute.dtype)


def rewrite_checkpoint(base: Path, folder: Path, changed: Mapping[str, Change], dtype: torch.dtype) -> None:
    """Copy a checkpoint, applying the changes. A changed tensor is stored in `dtype` if that is the more precise."""
    folder.mkdir(parents=True, exist_ok=True)
    # Other weight files (the same model in another format) would still hold the base model, so they stay behind.
    for file in [*model_files(base), *base.glob("LICENSE*")]:
        if file.suffix != ".safetensors" and file.name != CARD_FILE:
            (folder / file.relative_to(base)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / file.relative_to(base))
    sizes = [_rewrite_shard(file, folder / file.name, changed, dtype) for file in weight_files(base)]
    if (folder / INDEX_FILE).is_file():
        index = read_config(folder / INDEX_FILE)
        write_json(folder / INDEX_FILE, index | {"metadata": index.get("metadata", {}) | {"total_size": sum(sizes)}})


def _stored_change(model: Any, name: str, change: Change, stored: set[str]) -> dict[str, Change]:
    """Undo what Transformers did to a tensor on loading: it may have been renamed, reshaped or joined from pieces."""

    def reverted(piece: str) -> Change:
        return Change(lambda: revert_weight_conversion(model, {name: change.tensor()})[piece], change.is_update)

    pieces = revert_weight_conversion(model, {name: change.tensor()})
    for spelling in _spellings(list(pieces), model.base_model_prefix):
        if stored.issuperset(spelling):
            return {known: reverted(piece) for known, piece in zip(spelling, pieces, strict=True)}
    return {name: change} if name in stored else {}


def _spellings(names: Sequence[str], prefix: str) -> list[Sequence[str]]:
    return [names, [name.removeprefix(f"{prefix}.") for name in names], [f"{prefix}.{name}" for name in names]]


def _rewrite_shard(source: Path, target: Path, changed: Mapping[str, Change], dtype: torch.dtype) -> int:
    # The safetensors library writes only whole dictionaries, and a single shard can be the whole model.
    header = read_header(source)
    by_name = {text: kind for kind, text in _DTYPE_NAMES.items()}
    widths = {}
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        widths[name] = (end - start) // max(1, math.prod(entry["shape"]))
        if name in changed:
            kind = torch.promote_types(by_name[entry["dtype"]], dtype)
            entry["dtype"], widths[name] = _DTYPE_NAMES[kind], kind.itemsize
    # Widest first keeps every tensor aligned.
    order, size = sorted(header, key=lambda name: -widths[name]), 0
    for name in order:
        header[name]["data_offsets"] = [size, size := size + widths[name] * math.prod(header[name]["shape"])]
    with safe_open(source, "pt") as base, target.open("wb") as out:
        text = orjson.dumps({"__metadata__": base.metadata() or {"format": "pt"}, **header})
        text += b" " * (-len(text) % 8)
        out.write(len(text).to_bytes(8, "little") + text)
        for name in order:
            tensor = base.get_tensor(name)
            if name in changed:
                tensor = changed[name].applied_to(tensor).reshape(tensor.shape).to(by_name[header[name]["dtype"]])
            out.write(tensor.contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return size
