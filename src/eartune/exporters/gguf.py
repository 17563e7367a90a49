"""A composed model for llama.cpp."""

import shutil
from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from eartune.core.errors import EartuneError
from eartune.decoding.backends.server import SLOTS, Server, start_server
from eartune.exporters.exporter import Exporter, copy_licences
from eartune.recipe.schema import Recipe
from eartune.runs.run import Run

GGUF_LLM, GGUF_AUDIO = "model.gguf", "mmproj.gguf"
# llama.cpp's default is the LLM's longest, whose cache can be far larger than the model.
_POSITIONS_A_SLOT = 4096


class GgufExporter(Exporter):
    name = "gguf"
    command = f"llama-server --model FOLDER/{GGUF_LLM} --mmproj FOLDER/{GGUF_AUDIO} --jinja --temp 0"
    is_served = True

    def write(self, run: Run, folder: Path) -> dict[str, Any]:
        if not find_spec("gguf"):
            raise EartuneError("this format needs the gguf package. Install it: pip install gguf")
        from eartune.exporters.ultravox.gguf_files import write_gguf

        write_gguf(run.model, folder / GGUF_LLM, folder / GGUF_AUDIO)
        copy_licences(run.model, folder)
        return {}

    def can_serve(self, folder: Path, recipe: Recipe) -> bool:
        return (folder / GGUF_LLM).is_file() and (folder / GGUF_AUDIO).is_file() and bool(_program())

    def serve(self, folder: Path, recipe: Recipe, scratch: Path) -> AbstractContextManager[Server]:
        command = [_program(), "--model", str(folder / GGUF_LLM), "--mmproj", str(folder / GGUF_AUDIO), "--jinja"]
        command += ["--parallel", str(SLOTS), "--ctx-size", str(SLOTS * _POSITIONS_A_SLOT)]
        return start_server("llama.cpp", lambda name: [*command, "--alias", name], {"LLAMA_API_KEY": None}, scratch)


def _program() -> str:
    if not (program := shutil.which("llama-server")):
        raise EartuneError("llama-server is not on PATH. Install llama.cpp, or give the URL of a server that runs.")
    return program
