"""Which file of this folder loads a checkpoint. Each has `load(folder, compute, recipe)`. Needs no torch."""

from pathlib import Path
from typing import Any

from eartune.core.errors import EartuneError
from eartune.models.source import read_config

COMPOSED_TYPE = "eartune_composed"
_NEMO_TYPE = "nemo_speechlm"

_BY_MODEL_TYPE = {
    COMPOSED_TYPE: "composed",
    "whisper": "whisper",
    "audioflamingo3": "audio_flamingo",
    "gemma3n": "gemma3n",
    "gemma4": "gemma4",
    "glmasr": "glm_asr",
    "granite_speech": "granite_speech",
    "qwen2_5_omni": "qwen2_5_omni",
    "qwen2_5_omni_thinker": "qwen2_5_omni",
    "qwen2_audio": "qwen2_audio",
    "qwen3_asr": "qwen3_asr",
    "qwen3_omni_moe": "qwen3_omni",
    "qwen3_omni_moe_thinker": "qwen3_omni",
    "voxtral": "voxtral",
}


def family_of(folder: Path) -> str:
    config = read_config(folder / "config.json")
    model_type = config.get("model_type")
    # NeMo's earlier exports name no model type.
    if model_type == _NEMO_TYPE or (model_type is None and "perception" in config):
        return _nemo_family(config, folder)
    if model_type not in _BY_MODEL_TYPE:
        known = ", ".join(sorted({_NEMO_TYPE, *_BY_MODEL_TYPE} - {COMPOSED_TYPE}))
        raise EartuneError(
            f"model type {model_type!r} is not a speech model that eartune knows ({known}). To give a text model "
            "hearing, pass it as --llm with a Whisper --encoder.",
            folder,
        )
    return _BY_MODEL_TYPE[model_type]


def _nemo_family(config: dict[str, Any], folder: Path) -> str:
    """Every NeMo SALM has the same model type, and Transformers would build any of them as Nemotron."""
    if config.get("pe_encoder_config") or "diarization_config" in (config.get("audio_config") or {}):
        return "nemotron"
    encoder = ((config.get("perception") or {}).get("encoder") or {}).get("_target_", "not named")
    if encoder.endswith("ConformerEncoder") and not config.get("pe_encoder_path"):
        return "salm"
    raise EartuneError(
        f"this NeMo SALM is of a kind that eartune cannot build (its encoder is {encoder}). It takes those with one "
        "ConformerEncoder, such as canary-qwen, and Nemotron 3.5 Transcribe, whose config has a pe_encoder_config.",
        folder,
    )
