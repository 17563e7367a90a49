"""The files of an adapter-only export."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from eartune.checkpoint.base_ref import BaseRef
from eartune.core.errors import EartuneError
from eartune.core.stored import read_stored

ADAPTER_FILE = "eartune_adapter.json"
PEFT_PREFIX = "base_model.model."
ARCHITECTURE_KEYS = ("encoder.window", "connector.kind", "connector.frames_per_token")


class Adapter(BaseModel):
    format_version: Literal[1] = 1
    # One speech model, or an encoder and an LLM with the `architecture` that joins them.
    bases: list[BaseRef] = Field(min_length=1, max_length=2)
    architecture: dict[str, Any] = {}
    lora_scale: float
    # Where only LoRA trained, the tensors are in PEFT's format, named from this module of the model down.
    peft_root: str | None = None

    @property
    def weights_file(self) -> str:
        return "adapter_model.safetensors" if self.peft_root else "trained.safetensors"


def is_adapter(folder: Path) -> bool:
    return (folder / ADAPTER_FILE).is_file()


def read_adapter(folder: Path) -> Adapter:
    try:
        return Adapter.model_validate(read_stored(folder / ADAPTER_FILE, "adapter"))
    except ValidationError as error:
        field = ".".join(map(str, error.errors()[0]["loc"])) or "content"
        cause = f"this adapter's {field} is not one that this eartune reads. Upgrade eartune, or export it again."
        raise EartuneError(cause, folder / ADAPTER_FILE) from None
