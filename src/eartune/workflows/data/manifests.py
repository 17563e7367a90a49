"""How the verbs that write a manifest take their input and guard their output."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from eartune.audio.decode import AUDIO_SUFFIXES
from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import StrPath
from eartune.core.records import Example
from eartune.data.write import write_manifest


def claim(out: StrPath, overwrite: bool) -> None:
    """Refuse an output before any work is done."""
    path = Path(out)
    if path.is_dir():
        raise EartuneError("this is a folder. Name the file to write, such as out.jsonl.", out)
    if blocker := next((parent for parent in path.parents if parent.is_file()), None):
        raise EartuneError("this is a file, so nothing can be written inside it. Choose another folder.", blocker)
    if Path(path.name.lower().removesuffix(".gz")).suffix in {".csv", ".tsv", ".parquet", ".xlsx", *AUDIO_SUFFIXES}:
        raise UsageError("the output is a JSON-lines file. End its name in .json or .jsonl.", out)
    if path.exists() and not overwrite:
        raise EartuneError("the file exists. Choose another name, or replace it with --overwrite.", out)


def save(out: StrPath, examples: Sequence[Example]) -> dict[str, Any]:
    if not examples:
        raise EartuneError("no row is left, so nothing was written. Loosen the limits.", out)
    write_manifest(out, examples)
    return {"file": str(out), "rows": len(examples)}


def require_positive(**limits: float | None) -> None:
    for name, limit in limits.items():
        if limit is not None and not limit > 0:
            raise UsageError(f"--{name} must be above 0, not {limit:g}.")
