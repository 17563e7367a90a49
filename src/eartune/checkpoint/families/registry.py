"""Every family, and which one a checkpoint is."""

from pathlib import Path

from eartune.checkpoint.adapter_layout import is_adapter
from eartune.checkpoint.families.composed import COMPOSED, COMPOSED_TYPE
from eartune.checkpoint.families.nemo import NEMOTRON, SALM_SPEC, encoder_class, is_nemo
from eartune.checkpoint.families.spec import FamilySpec
from eartune.checkpoint.families.whisper import WHISPER
from eartune.checkpoint.source import locate, read_config
from eartune.core.errors import EartuneError
from eartune.core.files import StrPath

FAMILIES = {
    spec.name: spec
    for spec in (
        COMPOSED,
        WHISPER,
        NEMOTRON,
        SALM_SPEC,
        FamilySpec("audio_flamingo", ("audioflamingo3",)),
        # AltUp routes between streams, and in training reads its weights past any LoRA.
        FamilySpec("gemma3n", ("gemma3n",), never_trained=r"\.altup\."),
        FamilySpec("gemma4", ("gemma4",)),
        FamilySpec("glm_asr", ("glmasr",)),
        FamilySpec("granite_speech", ("granite_speech",)),
        FamilySpec("qwen2_5_omni", ("qwen2_5_omni", "qwen2_5_omni_thinker")),
        FamilySpec("qwen2_audio", ("qwen2_audio",)),
        FamilySpec("qwen3_asr", ("qwen3_asr",)),
        FamilySpec("qwen3_omni", ("qwen3_omni_moe", "qwen3_omni_moe_thinker")),
        FamilySpec("voxtral", ("voxtral",)),
    )
}


def family_of(folder: Path) -> FamilySpec:
    config = read_config(folder / "config.json")
    if spec := next((spec for spec in FAMILIES.values() if spec.matches(config)), None):
        return spec
    if is_nemo(config):
        raise EartuneError(
            f"this NeMo SALM is of a kind that eartune cannot build (its encoder is {encoder_class(config)}). It takes "
            "those with one ConformerEncoder, such as canary-qwen, and Nemotron 3.5 Transcribe, whose config has a "
            "pe_encoder_config.",
            folder,
        )
    known = ", ".join(sorted({name for spec in FAMILIES.values() for name in spec.model_types} - {COMPOSED_TYPE}))
    raise EartuneError(
        f"model type {config.get('model_type')!r} is not a speech model that eartune knows ({known}). To have a text "
        "model take audio, pass it as --llm with a Whisper --encoder.",
        folder,
    )


def locate_speech_model(name: StrPath) -> Path:
    """As `locate`, and refuses a model of no known family before anything waits for torch."""
    folder = locate(name)
    if not is_adapter(folder):
        family_of(folder)
    return folder
