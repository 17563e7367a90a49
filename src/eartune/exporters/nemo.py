"""The merged model, if its base was in NeMo's layout."""

from pathlib import Path
from typing import Any

from eartune.checkpoint.source import read_config
from eartune.core.errors import EartuneError
from eartune.exporters.exporter import Exporter, copy_model
from eartune.runs.run import Run


class NemoExporter(Exporter):
    name = "nemo"

    def write(self, run: Run, folder: Path) -> dict[str, Any]:
        if "perception" not in read_config(run.model / "config.json"):
            raise EartuneError("this model's base is not in NeMo's layout. Use --format transformers.", run.folder)
        copy_model(run.model, folder)
        return {}
