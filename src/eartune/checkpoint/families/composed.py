"""A Whisper encoder and an LLM that eartune joined."""

from eartune.checkpoint.families.spec import FamilySpec

COMPOSED_TYPE = "eartune_composed"
COMPOSED = FamilySpec("composed", (COMPOSED_TYPE,), part_folders=("encoder", "llm"))
