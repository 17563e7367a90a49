"""A finished run's model, in the form that another tool or another machine needs."""

from pathlib import Path
from typing import Any

from eartune.checkpoint.families.registry import family_of
from eartune.checkpoint.source import locate
from eartune.core.errors import UsageError, suggest
from eartune.core.files import StrPath, atomic
from eartune.core.outputs import claim_folder
from eartune.exporters.model_card import write_model_card
from eartune.exporters.registry import EXPORTERS
from eartune.runs.run import Run


def export(run: StrPath, out: StrPath, *, format: str) -> dict[str, Any]:
    """Write the model of the run folder `run` into the new folder `out`."""
    if format not in EXPORTERS:
        raise UsageError(f"there is no export format {format!r}. {suggest(format, EXPORTERS)}")
    finished, exporter, out = Run.finished(run), EXPORTERS[format], Path(out)
    claim_folder(out, merged := locate(run))
    with atomic(out) as scratch:
        details = exporter.write(finished, scratch) | {"served": exporter.is_served}
        write_model_card(finished.report(), finished.bases(), scratch, exporter)
        size = sum(file.stat().st_size for file in scratch.rglob("*") if file.is_file())
    return {"out": str(out), "format": format, "family": family_of(merged).name, "bytes": size, **details}
