"""What a checkpoint holds, from its config and its safetensors headers alone."""

from typing import Any

from eartune.checkpoint.adapter_layout import is_adapter, read_adapter
from eartune.checkpoint.coverage import check_coverage
from eartune.checkpoint.families.registry import family_of
from eartune.checkpoint.inventory import NOT_LOADED, stored_tensors
from eartune.checkpoint.sizes import describe_part, total_sizes, training_memory
from eartune.checkpoint.source import locate
from eartune.core.files import StrPath
from eartune.recipe.schema import LoRA


def inspect(model: StrPath) -> dict[str, Any]:
    """No weights are read or downloaded. `passed` is false if the tensors and the config disagree."""
    folder = locate(model, weights=False)
    if is_adapter(folder):
        return {"model": str(model), "family": "adapter", "passed": True, "adapter": read_adapter(folder).model_dump()}
    family = family_of(folder)
    tensors = stored_tensors(folder, family)
    findings = list(check_coverage(folder, family, tensors))
    parts = [part for part in ("encoder", "connector", "llm", NOT_LOADED) if any(t.part == part for t in tensors)]
    return {
        "model": str(model),
        "family": family.name,
        "passed": all(finding.holds for finding in findings),
        **total_sizes(tensors),
        "parts": {part: describe_part([tensor for tensor in tensors if tensor.part == part]) for part in parts},
        "coverage": [finding._asdict() for finding in findings],
        "training_memory": training_memory([tensor for tensor in tensors if tensor.part != NOT_LOADED], LoRA().rank),
    }
