"""The merged model, as the run holds it."""

from pathlib import Path
from typing import Any

from eartune.checkpoint.families.registry import family_of
from eartune.core.errors import EartuneError
from eartune.exporters.exporter import Exporter, copy_model
from eartune.runs.run import Run


class TransformersExporter(Exporter):
    name = "transformers"

    def write(self, run: Run, folder: Path) -> dict[str, Any]:
        if not family_of(run.model).in_transformers:
            raise EartuneError("Transformers has no class for this NeMo SALM. Use --format nemo.", run.folder)
        copy_model(run.model, folder)
        return {}
