"""Adapter-only exports: what a run trained, written apart from its base and put back onto it."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from torch import Tensor
from transformers.pytorch_utils import Conv1D

from eartune.checkpoint.adapter_layout import ADAPTER_FILE, ARCHITECTURE_KEYS, PEFT_PREFIX, Adapter
from eartune.checkpoint.base_ref import BaseRef
from eartune.checkpoint.info import INFO_FILE, ModelInfo
from eartune.checkpoint.layer_names import lora_factor
from eartune.checkpoint.source import read_config
from eartune.core.files import write_json
from eartune.models.adapt.merge import WeightDelta, inherit, lora_updates
from eartune.models.speech_lm import SpeechLM
from eartune.models.strict import read_tensors, refuse_mismatch
from eartune.models.tensor_file import save_tensors
from eartune.recipe.resolved import Resolved

_GENERATION_FILE = "generation_config.json"


def write_adapter(checkpoint: Path, merged: Path, bases: Sequence[BaseRef], recipe: Resolved, folder: Path) -> Adapter:
    """`checkpoint` has the trained tensors, and `merged` is the run's whole model, which has the settings."""
    # Whisper trains with remembered padding, and decodes without it.
    tensors = {name: tensor for name, tensor in read_tensors(checkpoint).items() if not name.startswith("memory.")}
    architecture = {"encoder.window": "llama_cpp"} if recipe.encoder.window == "llama_cpp" else {}
    if len(bases) > 1:
        architecture = {key: recipe.flat()[key] for key in ARCHITECTURE_KEYS}
        if (memory := merged / "memory.safetensors").is_file():
            tensors |= {f"encoder.memory.{name}": tensor for name, tensor in read_tensors(memory).items()}
    roots = {name.partition(".")[0] for name in tensors}
    # PEFT would pass over any other tensor unseen, so it gets only an adapter that it can load whole.
    root = roots.pop() if len(roots) == 1 and roots != {"encoder"} and all(map(lora_factor, tensors)) else None
    alpha = recipe.lora.alpha
    adapter = Adapter(bases=list(bases), architecture=architecture, lora_scale=alpha / recipe.lora.rank, peft_root=root)
    write_json(folder / ADAPTER_FILE, adapter.model_dump())
    if root:
        tensors = {PEFT_PREFIX + name.partition(".")[2].replace(".default.", "."): t for name, t in tensors.items()}
        # An average of checkpoints has the sum of their ranks.
        rank = next(len(tensor) for name, tensor in tensors.items() if ".lora_A." in name)
        config = {
            "peft_type": "LORA",
            "base_model_name_or_path": bases[0].name if bases[0].revision else None,
            "revision": bases[0].revision,
            "r": rank,
            "lora_alpha": alpha * rank / recipe.lora.rank,
            "target_modules": sorted({name.removeprefix(PEFT_PREFIX).partition(".lora_")[0] for name in tensors}),
        }
        write_json(folder / "adapter_config.json", config)
    save_tensors(tensors, folder / adapter.weights_file)
    for name in (INFO_FILE, _GENERATION_FILE):
        if (merged / name).is_file():
            shutil.copyfile(merged / name, folder / name)
    return adapter


def apply_adapter(model: SpeechLM, adapter: Adapter, folder: Path) -> None:
    """Merge into a base in host memory. The result decodes, trains and exports as the run's whole model does."""
    file = folder / adapter.weights_file
    tensors = read_tensors(file)
    if adapter.peft_root:
        tensors = {f"{adapter.peft_root}.{name.removeprefix(PEFT_PREFIX)}": t for name, t in tensors.items()}
    found = {name: WeightDelta(t.detach, is_update=False) for name, t in tensors.items() if not lora_factor(name)}
    transposed = {f"{name}.weight" for name, layer in model.named_modules() if isinstance(layer, Conv1D)}
    for name, update in lora_updates(tensors, adapter.lora_scale, file).items():
        found[name] = update.transposed() if name in transposed else update
    own: dict[str, Tensor] = model.state_dict(keep_vars=True)
    refuse_mismatch(file, [], found.keys() - own.keys(), [])
    for name, change in found.items():
        refuse_mismatch(file, [], [], [name] if change.tensor().shape != own[name].shape else [])
        inherit(own[name], change)
    model.info, model.untrained = ModelInfo.load(folder), False
    if (folder / _GENERATION_FILE).is_file():
        kept, base = read_config(folder / _GENERATION_FILE), getattr(model.llm, "generation_config", None)
        lists = ("begin_suppress_tokens", "suppress_tokens")
        model.unsuppress_tokens(*(set(getattr(base, name, None) or ()) - set(kept.get(name) or ()) for name in lists))
