"""A checkpoint's tensors, sorted into parts by name. Only safetensors headers are read."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from eartune.checkpoint.base_ref import hub_origin
from eartune.checkpoint.families.spec import FamilySpec
from eartune.checkpoint.layer_names import is_routed_expert, lora_factor, may_train, takes_lora
from eartune.checkpoint.source import INDEX_FILE, read_config, read_header, weight_files
from eartune.core.errors import EartuneError

NOT_LOADED = "not loaded"

# The first that matches. Everything else is the LLM's.
_PARTS = {
    NOT_LOADED: r"mtp|talker|token2wav|code2wav|visual|vision_tower|embed_vision|\w*timestamp\w*",
    "connector": r"connector|multi_modal_projector|projector|embed_audio|perception\.proj",
    "encoder": r"encoder|audio_tower|perception|memory",
}
# A header does not tell a table of embeddings from a linear layer.
_TABLE = re.compile(r"(^|\.)(\w*embed_tokens\w*|\w*embeddings?|\w*pos_emb|embed_in|wte|wpe)$")


@dataclass(frozen=True)
class StoredTensor:
    name: str
    part: str
    dtype: str
    shape: list[int]
    size_bytes: int
    # The layer's name for `lora.targets`, if it can take a LoRA.
    lora_layer: str | None
    may_train: bool

    @property
    def parameters(self) -> int:
        return math.prod(self.shape)

    @property
    def has_four_bit_form(self) -> bool:
        return self.part == "llm" and bool(self.lora_layer or (is_routed_expert(self.name) and len(self.shape) > 1))


def stored_tensors(folder: Path, family: FamilySpec) -> list[StoredTensor]:
    if not family.part_folders:
        return [_sorted_in(name, entry, family) for name, entry in headers(folder).items()]
    found = {f"{part}.{name}": entry for part in family.part_folders for name, entry in headers(folder, part).items()}
    found |= {f"connector.{name}": entry for name, entry in _header(folder, "connector.safetensors").items()}
    return [_sorted_in(name, entry, family) for name, entry in found.items()]


def headers(folder: Path, subfolder: str = ".") -> dict[str, dict]:
    """Every tensor's entry. An index that lists other tensors than its shards hold is refused."""
    index = folder / subfolder / INDEX_FILE
    found = {name: entry for file in _shards(folder, subfolder) for name, entry in _header(folder, file).items()}
    listed = read_config(index)["weight_map"].keys() if index.is_file() else found.keys()
    if absent := sorted(listed - found.keys()):
        raise EartuneError(f"this index lists {absent[0]}, which no shard holds. Copy the model again.", index)
    return found


def _shards(folder: Path, subfolder: str) -> Iterator[str]:
    place = folder / subfolder
    # A Hub snapshot may be here without its weights.
    single = hub_origin(folder) and not (place / INDEX_FILE).is_file()
    for file in [place / "model.safetensors"] if single else weight_files(place):
        yield file.relative_to(folder).as_posix()


def _header(folder: Path, file: str) -> dict[str, dict]:
    if (folder / file).is_file() or not (origin := hub_origin(folder)):
        return read_header(folder / file)

    from huggingface_hub import parse_safetensors_file_metadata

    try:
        tensors = parse_safetensors_file_metadata(origin[0], file, revision=origin[1]).tensors
    except Exception as error:  # The Hub's errors and its HTTP client's share no other base.
        raise EartuneError(f"the Hub did not supply the header of {origin[0]}/{file} ({error}).") from None
    return {name: vars(tensor) for name, tensor in tensors.items()}


def _sorted_in(name: str, entry: dict, family: FamilySpec) -> StoredTensor:
    part = next((part for part, pattern in _PARTS.items() if re.search(rf"(^|\.)({pattern})\.", name)), "llm")
    own_name, spared = family.module_name(name), family.never_trained
    layer, _, kind = own_name.rpartition(".")
    trains = part != NOT_LOADED and not lora_factor(name) and may_train(own_name, spared)
    linear = trains and part != "connector" and kind == "weight" and len(entry["shape"]) == 2
    lora_layer = layer if linear and not _TABLE.search(layer) and takes_lora(layer, spared) else None
    start, end = entry["data_offsets"]
    return StoredTensor(name, part, entry["dtype"], entry["shape"], end - start, lora_layer, trains)
