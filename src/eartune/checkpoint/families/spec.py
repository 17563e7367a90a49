"""What a family declares about its checkpoints."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eartune.checkpoint.source import read_config

Config = dict[str, Any]


@dataclass(frozen=True)
class FamilySpec:
    """`name` is also the file in `models/families/` that loads it. The defaults suit a speech LLM in Transformers."""

    name: str
    model_types: tuple[str, ...]
    # A pattern for names within a part that take no LoRA and stay frozen, beside those of every family.
    never_trained: str | None = None
    # The folders that hold its parts' Transformers checkpoints, if it is not one itself.
    part_folders: tuple[str, ...] = ()
    # Whether Transformers has classes for it.
    in_transformers: bool = True

    def matches(self, config: Config) -> bool:
        return config.get("model_type") in self.model_types

    def part_configs(self, folder: Path) -> dict[str, Config]:
        """The configs of the encoder and the LLM."""
        if self.part_folders:
            return {part: read_config(folder / part / "config.json") for part in self.part_folders}
        config = read_config(folder / "config.json")
        config = config.get("thinker_config", config)
        encoder = config.get("audio_config") or config.get("encoder_config") or {}
        return {"encoder": encoder, "llm": config.get("text_config") or {}}

    def module_name(self, stored_name: str) -> str:
        """A stored tensor's name in the loaded module."""
        return stored_name

    def strays(self, stored_names: Iterable[str]) -> list[str] | None:
        """The tensors that belong to no part, or None if names cannot show that."""
        return None
