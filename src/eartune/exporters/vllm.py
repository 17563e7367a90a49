"""A composed model for stock vLLM, which also serves the families that it knows as they are."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from eartune.checkpoint.families.composed import COMPOSED
from eartune.checkpoint.source import read_config
from eartune.decoding.backends.server import Server
from eartune.decoding.backends.vllm import identify_vllm, start_vllm
from eartune.exporters.exporter import Exporter, copy_licences
from eartune.exporters.ultravox.remote_code import needs_own_processor
from eartune.recipe.schema import Recipe
from eartune.runs.run import Run

_SHARE_OF_FREE_MEMORY = 0.85


class VllmExporter(Exporter):
    name = "vllm"
    command = "vllm serve FOLDER --trust-remote-code"
    is_served = True

    def write(self, run: Run, folder: Path) -> dict[str, Any]:
        from eartune.exporters.ultravox.vllm_files import write_ultravox

        write_ultravox(run.model, folder)
        copy_licences(run.model, folder)
        return {}

    def can_serve(self, folder: Path, recipe: Recipe) -> bool:
        if not (folder / "config.json").is_file() or COMPOSED.matches(read_config(folder / "config.json")):
            return False
        identify_vllm(recipe.replace({"vllm.url": None}))
        return True

    def serve(
        self, folder: Path, recipe: Recipe, scratch: Path, route: str = "audio"
    ) -> AbstractContextManager[Server]:
        import torch

        from eartune.models.device import pick_compute

        compute = pick_compute(recipe.speed.device, recipe.dtype)
        arguments = ["--dtype", compute.precision]
        if needs_own_processor(folder):
            arguments.append("--trust-remote-code")
        if route == "embeddings":
            arguments.append("--enable-prompt-embeds")
        if compute.device.type == "cuda":
            # vLLM asks for a share of the whole first GPU, of which this process may hold some.
            torch.cuda.empty_cache()
            free, total = torch.cuda.mem_get_info(0)
            arguments += ["--gpu-memory-utilization", f"{_SHARE_OF_FREE_MEMORY * free / total:.2f}"]
        return start_vllm(folder, arguments, recipe, scratch)
