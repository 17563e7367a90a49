"""Merged weights, written under the base checkpoint's own names, one tensor at a time."""

import math
import shutil
from collections.abc import Callable, Mapping, Set
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import orjson
import torch
from peft.tuners.lora import LoraLayer
from safetensors import safe_open
from torch import Tensor, nn
from transformers.core_model_loading import revert_weight_conversion

from eartune.checkpoint.info import INFO_FILE
from eartune.checkpoint.layer_names import lora_factor, unwrapped
from eartune.checkpoint.source import INDEX_FILE, model_files, read_config, read_header, weight_files
from eartune.core.errors import EartuneError
from eartune.core.files import write_json
from eartune.models.strict import refuse_mismatch

_DTYPE_NAMES = {torch.float16: "F16", torch.bfloat16: "BF16", torch.float32: "F32", torch.float64: "F64"}


class WeightDelta(NamedTuple):
    """A trained tensor, or a LoRA update to add to the base's. Computed on demand, so no second model is held."""

    tensor: Callable[[], Tensor]
    is_update: bool

    def applied_to(self, base: Tensor) -> Tensor:
        tensor = self.tensor().detach().cpu()
        return base.float() + tensor if self.is_update else tensor

    def then(self, later: "WeightDelta") -> "WeightDelta":
        return WeightDelta(lambda: later.applied_to(self.tensor().cpu()), self.is_update) if later.is_update else later

    def less(self, bundled: "WeightDelta | None") -> "WeightDelta":
        """A base's own LoRA is exported as it is and added on loading, so a weight that trained whole loses it."""
        if bundled is None or self.is_update:
            return self
        return self.then(WeightDelta(lambda: -bundled.tensor(), is_update=True))

    def transposed(self) -> "WeightDelta":
        return WeightDelta(lambda: self.tensor().T, self.is_update)


def lora_updates(tensors: Mapping[str, Tensor], scale: float, source: Path) -> dict[str, WeightDelta]:
    """The updates that stored LoRA matrices stand for, by the weight that each belongs to."""
    factors = {factor: name for name in tensors if (factor := lora_factor(name))}
    updates = {}
    for (weight, letter), name in factors.items():
        if (weight, other := "B" if letter == "A" else "A") not in factors:
            refuse_mismatch(source, [name.replace(f".lora_{letter}", f".lora_{other}")], [], [])
        a, b = (tensors[factors[weight, each]] for each in "AB")
        refuse_mismatch(source, [], [], [] if a.ndim == b.ndim == 2 and len(a) == b.shape[1] else [name])
        updates[weight] = WeightDelta(lambda a=a, b=b: scale * b.float() @ a.float(), is_update=True)  # type: ignore[misc]
    return updates


def inherit(tensor: Tensor, change: WeightDelta) -> None:
    """Apply an adapter's change to a loaded tensor, and remember it: the base's files do not hold it."""
    tensor.data = change.applied_to(tensor.data).to(tensor.dtype).contiguous()
    earlier = getattr(tensor, "inherited", None)
    tensor.inherited = earlier.then(change) if earlier else change  # type: ignore[attr-defined]


def changes(module: nn.Module) -> dict[str, WeightDelta]:
    """How the module differs from its base's files, by the names that it had before LoRA was added."""
    parameters = module.named_parameters(remove_duplicate=False)
    found = {unwrapped(name): tensor.inherited for name, tensor in parameters if hasattr(tensor, "inherited")}
    return found | {name: found[name].then(new) if name in found else new for name, new in _trained(module).items()}


def merged_state(module: nn.Module) -> dict[str, Tensor]:
    changed = _trained(module)
    state = {unwrapped(name): tensor.cpu() for name, tensor in module.state_dict().items() if ".lora_" not in name}
    return {name: (changed[name].applied_to(t) if name in changed else t).contiguous() for name, t in state.items()}


def stored_changes(model: Any, base: Path, stored: Set[str] | None = None) -> dict[str, WeightDelta]:
    """A Transformers model's changes, under the names in `stored`: by default, those in the base's files."""
    stored = stored or {name for file in weight_files(base) for name in read_header(file)}
    parameters = dict(model.named_parameters(remove_duplicate=False))
    renamed: dict[str, WeightDelta] = {}
    lost = {}
    for name, change in changes(model).items():
        if found := _stored_change(model, name, change, stored):
            renamed |= found
        else:
            lost[name] = parameters.get(name)
    # A tied tensor is stored under one of its names only.
    written = {id(tensor) for name, tensor in parameters.items() if name not in lost}
    if unplaced := [name for name, tensor in lost.items() if tensor is None or id(tensor) not in written]:
        raise EartuneError(f"the trained tensor {unplaced[0]} has no place in the base's files. Freeze it.", base)
    return renamed


def rewrite_checkpoint(base: Path, folder: Path, changed: Mapping[str, WeightDelta], dtype: torch.dtype) -> None:
    """Copy a checkpoint, applying the changes. A changed tensor is stored in `dtype` if that is the more precise."""
    folder.mkdir(parents=True, exist_ok=True)
    # Other weight files (the same model in another format) would still hold the base model, so they stay behind.
    for file in [*model_files(base), *base.glob("LICENSE*")]:
        if file.suffix != ".safetensors" and file.name != INFO_FILE:
            (folder / file.relative_to(base)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy := folder / file.relative_to(base))
            if file.name.endswith("config.json") and (config := read_config(file)) != _without_paths(config):
                write_json(copy, _without_paths(config))
    sizes = [_rewrite_shard(file, folder / file.name, changed, dtype) for file in weight_files(base)]
    if (folder / INDEX_FILE).is_file():
        index = read_config(folder / INDEX_FILE)
        write_json(folder / INDEX_FILE, index | {"metadata": index.get("metadata", {}) | {"total_size": sum(sizes)}})


def _without_paths(config: Any) -> Any:
    """Transformers notes where a model was loaded from, and never reads that. An export may be published."""
    if not isinstance(config, dict):
        return config
    noted = {
        key for key in config if key.endswith(("name_or_path", "_file")) and PureWindowsPath(str(config[key])).root
    }
    return {key: _without_paths(value) for key, value in config.items() if key not in noted}


def _trained(module: nn.Module) -> dict[str, WeightDelta]:
    found = {
        name: WeightDelta(parameter.detach, is_update=False)
        for name, parameter in module.named_parameters(remove_duplicate=False)
        if parameter.requires_grad and not lora_factor(name)
    }
    for name, layer in module.named_modules():
        if isinstance(layer, LoraLayer):
            found[f"{name}.weight"] = WeightDelta(partial(layer.get_delta_weight, "default"), is_update=True)
    return found


def _stored_change(model: Any, name: str, change: WeightDelta, stored: Set[str]) -> dict[str, WeightDelta]:
    """Undo what Transformers did to a tensor on loading: it may have been renamed, reshaped or joined from pieces."""

    def reverted(piece: str) -> WeightDelta:
        return WeightDelta(lambda: revert_weight_conversion(model, {name: change.tensor()})[piece], change.is_update)

    pieces = revert_weight_conversion(model, {name: change.tensor()})
    prefix = f"{model.base_model_prefix}."
    for spelling in (list(pieces), [each.removeprefix(prefix) for each in pieces], [prefix + each for each in pieces]):
        if stored >= set(spelling):
            return {known: reverted(piece) for known, piece in zip(spelling, pieces, strict=True)}
    return {name: change} if name in stored else {}


def _rewrite_shard(source: Path, target: Path, changed: Mapping[str, WeightDelta], dtype: torch.dtype) -> int:
    # The safetensors library writes only whole dictionaries, and a single shard can be the whole model.
    header = read_header(source)
    by_name = {text: kind for kind, text in _DTYPE_NAMES.items()}
    widths = {}
    for name, entry in header.items():
        start, end = entry["data_offsets"]
        widths[name] = (end - start) // max(1, math.prod(entry["shape"]))
        if name in changed:
            if entry["dtype"] not in by_name:
                raise EartuneError(f"{name} is stored as {entry['dtype']}, so nothing can merge into it.", source)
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
