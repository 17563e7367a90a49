"""A Whisper encoder and an LLM that eartune joined."""

from pathlib import Path

from eartune.checkpoint.families.spec import Config, FamilySpec
from eartune.checkpoint.source import read_config

COMPOSED_TYPE = "eartune_composed"


class _ComposedSpec(FamilySpec):
    def part_configs(self, folder: Path) -> dict[str, Config]:
        return {part: read_config(folder / part / "config.json") for part in self.part_folders}


COMPOSED = _ComposedSpec("composed", (COMPOSED_TYPE,), part_folders=("encoder", "llm"))
