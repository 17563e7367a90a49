"""Only what the run trained, with a reference to its base."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from eartune.checkpoint.base_ref import BaseRef
from eartune.data.lineage import copy_lineage
from eartune.exporters.exporter import Exporter
from eartune.runs.averaging import selected_checkpoint
from eartune.runs.run import Run


class AdapterExporter(Exporter):
    name = "adapter"

    def write(self, run: Run, folder: Path) -> dict[str, Any]:
        from eartune.models.adapt.adapter import write_adapter

        names = ["base"] if len(run.bases(required=True)) == 1 else ["base-encoder", "base-llm"]
        bases = list(map(BaseRef.without_path, run.bases(), names))
        checkpoint = run.checkpoint(selected_checkpoint(run.report()))
        adapter = write_adapter(checkpoint, run.model, bases, run.recipe(), folder)
        copy_lineage(run.model, folder)
        return {"bases": list(map(asdict, run.bases())), "peft": adapter.peft_root is not None}
