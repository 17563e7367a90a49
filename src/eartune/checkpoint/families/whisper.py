"""Whisper, whose one config describes both of its parts."""

from pathlib import Path

from eartune.checkpoint.families.spec import Config, FamilySpec
from eartune.checkpoint.source import read_config


class _WhisperSpec(FamilySpec):
    def part_configs(self, folder: Path) -> dict[str, Config]:
        config = read_config(folder / "config.json")
        return {"encoder": config, "llm": {"num_layers": config.get("decoder_layers")}}


WHISPER = _WhisperSpec("whisper", ("whisper",))
