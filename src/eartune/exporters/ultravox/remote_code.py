"""The one file of code that a vLLM export ships. Needs no torch."""

from pathlib import Path

from eartune.checkpoint.source import model_files, read_config
from eartune.core.errors import EartuneError

PROCESSOR_SOURCE = Path(__file__).with_name("eartune_processor.py")
PROCESSOR_MAP = {"AutoProcessor": f"{PROCESSOR_SOURCE.stem}.WindowProcessor"}


def needs_own_processor(folder: Path) -> bool:
    """Whether vLLM has to run the folder's processor file. That is allowed only if it is eartune's, byte for byte."""
    if not (shipped := folder / PROCESSOR_SOURCE.name).is_file():
        return False
    configs = [read_config(file) for file in model_files(folder) if file.name.endswith("config.json")]
    if shipped.read_bytes() != PROCESSOR_SOURCE.read_bytes() or any(map(_names_other_code, configs)):
        raise EartuneError(
            "vLLM would run code for this folder that this eartune did not write. Export the run again, or start vLLM "
            "yourself and give its URL.",
            folder,
        )
    return True


def _names_other_code(config: object) -> bool:
    if not isinstance(config, dict):
        return False
    return config.get("auto_map", PROCESSOR_MAP) != PROCESSOR_MAP or any(map(_names_other_code, config.values()))
