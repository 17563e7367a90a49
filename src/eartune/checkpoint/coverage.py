"""Whether a checkpoint's tensors fit its config, as far as names and shapes show."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from eartune.checkpoint.families.spec import FamilySpec
from eartune.checkpoint.inventory import StoredTensor

_IN_LAYER = re.compile(r"(.*?\.(?:layers|h|blocks|conformer))\.(\d+)\.(.+)")
_DEPTH_KEYS = ("encoder_layers", "num_hidden_layers", "n_layers", "n_layer", "num_layers", "conf_num_hidden_layers")
_WIDTH_KEYS = ("d_model", "hidden_size", "hidden_dim", "n_embd")


class Finding(NamedTuple):
    holds: bool
    detail: str


def check_coverage(folder: Path, family: FamilySpec, tensors: Sequence[StoredTensor]) -> Iterator[Finding]:
    if (strays := family.strays(tensor.name for tensor in tensors)) is not None:
        yield Finding(not strays, f"{strays[0]} belongs to no part" if strays else "every tensor belongs to a part")
    for part, config in family.part_configs(folder).items():
        own = [tensor for tensor in tensors if tensor.part == part]
        stacks = _stacks(own)
        depths = sorted({len(layers) for layers in stacks.values()})
        if depth := _first(config, _DEPTH_KEYS):
            found = " and ".join(map(str, depths)) or "none"
            yield Finding(depth in depths, f"the {part}'s config has {depth} layers, and its tensors have {found}")
        if width := _first(config, _WIDTH_KEYS):
            # Each layer has a norm as wide as the model.
            fits = any(tensor.shape == [width] and re.search(r"norm|\.ln_", tensor.name) for tensor in own)
            yield Finding(fits, f"the {part}'s config has width {width}, and its tensors {'do' if fits else 'do not'}")
        for stack, layers in stacks.items():
            yield from (Finding(False, f"{stack}.{name} is missing") for name in _gaps(layers))


def _first(config: dict[str, Any], keys: Sequence[str]) -> int | None:
    return next((config[key] for key in keys if config.get(key)), None)


def _stacks(tensors: Sequence[StoredTensor]) -> dict[str, dict[int, set[str]]]:
    stacks: dict[str, dict[int, set[str]]] = defaultdict(lambda: defaultdict(set))
    for tensor in tensors:
        if found := _IN_LAYER.fullmatch(tensor.name):
            stacks[found[1]][int(found[2])].add(found[3])
    return stacks


def _gaps(layers: dict[int, set[str]]) -> Iterator[str]:
    """What all other layers have, where one has nothing in its place. A hybrid's layers differ in both directions."""
    for number, names in layers.items():
        others = [other for at, other in layers.items() if at != number]
        if len(others) > 1 and names < (common := set.intersection(*others)):
            yield from (f"{number}.{name}" for name in sorted(common - names))
