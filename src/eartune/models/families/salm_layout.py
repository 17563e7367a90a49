"""Where a NeMo SALM checkpoint keeps things, and what Transformers calls them. Needs no torch."""

import re
from pathlib import Path

from eartune.core.errors import EartuneError
from eartune.models.layer_names import unwrapped
from eartune.models.source import locate, read_config

LLM_FOLDER = "llm_backbone"

_PREFIXES = {
    "features": "perception.preprocessor.featurizer.",
    "encoder": "perception.encoder.",
    "connector": "perception.proj.",
    "llm": "llm.",
}
_ENCODER_NAMES = {
    "pre_encode.conv.": "subsampling.layers.",
    "pre_encode.out.": "subsampling.linear.",
    "conv.batch_norm.": "conv.norm.",
    "self_attn.linear_q.": "self_attn.q_proj.",
    "self_attn.linear_k.": "self_attn.k_proj.",
    "self_attn.linear_v.": "self_attn.v_proj.",
    "self_attn.linear_out.": "self_attn.o_proj.",
    "self_attn.linear_pos.": "self_attn.relative_k_proj.",
    "self_attn.pos_bias_": "self_attn.bias_",
}


def place_of(stored: str) -> tuple[str, str]:
    """The module that a stored tensor belongs to, and its name there. The module is "" if there is none."""
    # NeMo keeps the embeddings outside the LLM, and PEFT wraps the LLM twice.
    name = re.sub(r"^embed_tokens\.", "llm.model.embed_tokens.", unwrapped(stored))
    name = re.sub(r"^llm\.base_model\.model\.", "llm.", name)
    module = next((module for module, prefix in _PREFIXES.items() if name.startswith(prefix)), "")
    for nemo, ours in _ENCODER_NAMES.items() if module == "encoder" else ():
        name = name.replace(nemo, ours)
    return module, name.removeprefix(_PREFIXES.get(module, ""))


def nemo_name(module: str, name: str) -> str:
    """What NeMo calls a tensor of a module, leaving out PEFT's wrapping."""
    for nemo, ours in _ENCODER_NAMES.items() if module == "encoder" else ():
        name = name.replace(ours, nemo)
    return _PREFIXES[module] + name


def llm_folder(folder: Path) -> Path:
    """Where the LLM's config is. Its weights are in the SALM's own file, so they are never fetched."""
    if (folder / LLM_FOLDER / "config.json").is_file():
        return folder / LLM_FOLDER
    return _named_folder(folder, "pretrained_llm")


def tokenizer_folder(folder: Path) -> Path:
    if (folder / "tokenizer_config.json").is_file():
        return folder
    named = read_config(folder / "config.json").get("tokenizer_path")
    return _named_folder(folder, "tokenizer_path" if named else "pretrained_llm")


def _named_folder(folder: Path, key: str) -> Path:
    name = str(read_config(folder / "config.json").get(key))
    try:
        return folder / name if (folder / name).is_dir() else locate(name, weights=False)
    except EartuneError as error:
        advice = f"Or put the LLM's config.json in {LLM_FOLDER}/, and its tokenizer beside the weights."
        raise EartuneError(f"{key}: {error.message} {advice}", folder / "config.json") from None
