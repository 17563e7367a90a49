"""Where a NeMo SALM checkpoint keeps things, and what Transformers calls them."""

import re
from collections.abc import Iterable
from pathlib import Path

from eartune.checkpoint.families.salm_config import SALMConfig
from eartune.checkpoint.families.spec import Config, FamilySpec
from eartune.checkpoint.layer_names import unwrapped
from eartune.checkpoint.source import locate, read_config
from eartune.core.errors import EartuneError

NEMO_TYPE = "nemo_speechlm"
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


def is_nemo(config: Config) -> bool:
    """Every NeMo SALM has the same model type, or none, and Transformers would build any of them as Nemotron."""
    return config.get("model_type") == NEMO_TYPE or (config.get("model_type") is None and "perception" in config)


def encoder_class(config: Config) -> str:
    return ((config.get("perception") or {}).get("encoder") or {}).get("_target_", "not named")


class _NemotronSpec(FamilySpec):
    def matches(self, config: Config) -> bool:
        has_speakers = config.get("pe_encoder_config") or "diarization_config" in (config.get("audio_config") or {})
        return is_nemo(config) and bool(has_speakers)


class _SALMSpec(FamilySpec):
    def matches(self, config: Config) -> bool:
        one_encoder = not config.get("pe_encoder_path") and not NEMOTRON.matches(config)
        return is_nemo(config) and one_encoder and encoder_class(config).endswith("ConformerEncoder")

    def part_configs(self, folder: Path) -> dict[str, Config]:
        encoder = SALMConfig.read(folder).perception.encoder.model_dump()
        return {"encoder": encoder, "llm": read_config(llm_folder(folder) / "config.json")}

    def module_name(self, stored_name: str) -> str:
        return place_of(stored_name)[1]

    def strays(self, stored_names: Iterable[str]) -> list[str]:
        return [name for name in stored_names if not place_of(name)[0]]


# The fused Mamba kernel reads out_proj.weight, so it would skip a LoRA there in training and not in decoding.
NEMOTRON = _NemotronSpec("nemotron", (NEMO_TYPE,), never_trained=r"(^|\.)(mixer\.out_proj$|speaker_norm\.)")
SALM_SPEC = _SALMSpec("salm", (NEMO_TYPE,), in_transformers=False)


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
