"""Which file of this folder loads a checkpoint. Each has `load(folder, compute, recipe)`. Needs no torch."""

from pathlib import Path

from eartune.core.errors import EartuneError
from eartune.models.source import read_config

COMPOSED_TYPE = "eartune_composed"

_BY_MODEL_TYPE = {
    COMPOSED_TYPE: "composed",
    "whisper": "whisper",
}


def family_of(folder: Path) -> str:
    model_type = read_config(folder / "config.json").get("model_type")
    if model_type not in _BY_MODEL_TYPE:
        known = ", ".join(sorted(_BY_MODEL_TYPE.keys() - {COMPOSED_TYPE}))
        raise EartuneError(
            f"model type {model_type!r} is not a speech model that eartune knows ({known}). To give a text model "
            "hearing, pass it as --llm with a Whisper --encoder.",
            folder,
        )
    return _BY_MODEL_TYPE[model_type]
