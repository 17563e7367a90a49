"""Writes examples as a NeMo manifest."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from eartune.audio.decode import AUDIO_SUFFIXES
from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import StrPath, atomic, write_json_lines
from eartune.core.outputs import claim_files, spare_inputs
from eartune.core.records import Example
from eartune.data.formats.embedded import unpacked_folder
from eartune.data.sources import source_files
from eartune.data.split_names import pooled

_OTHER_FORMATS = AUDIO_SUFFIXES | {".csv", ".tsv", ".parquet", ".xlsx", ".tar", ".safetensors", ".gguf"}


def audio_folder_of(manifest: StrPath) -> Path:
    """Where audio that is made for a manifest goes."""
    manifest = Path(manifest)
    return manifest.parent.resolve() / f"{Path(manifest.name.removesuffix('.gz')).stem}_audio"


def write_manifest(path: StrPath, examples: Sequence[Example], keep_splits: bool = False) -> None:
    """Audio under the manifest's folder gets a relative path, so that the folder can be moved.

    Audio that was unpacked into the cache is copied beside the manifest, so that the cache can be emptied.
    Without `keep_splits`, the rows read again as one set.
    """
    path = Path(path)
    inside, cache, own_audio = f"{path.parent.resolve()}/", f"{unpacked_folder()}/", audio_folder_of(path)

    def place(audio: str) -> str:
        if audio.startswith(cache):
            audio = str(keep_copy(Path(audio), own_audio))
        return audio.removeprefix(inside)

    def row(example: Example) -> dict[str, Any]:
        paths = [place(clip.path) for clip in example.audio]
        return {**example.row, "audio_filepath": paths if len(paths) > 1 else paths[0]}

    write_json_lines(path, map(row, examples if keep_splits else pooled(examples)))


def keep_copy(unpacked: Path, folder: Path) -> Path:
    """The name is the content's digest, so a copy that is already there is the same audio."""
    copy = folder / unpacked.name
    if not copy.exists():
        with atomic(copy) as scratch:
            shutil.copyfile(unpacked, scratch)
    return copy


def claim_manifests(outs: Sequence[StrPath], overwrite: bool, sources: Iterable[StrPath | None]) -> None:
    """For files of JSON lines that are made from the data sets `sources`."""
    for out in outs:
        if Path(Path(out).name.lower().removesuffix(".gz")).suffix in _OTHER_FORMATS:
            raise UsageError("the output is a JSON-lines file. End its name in .json or .jsonl.", out)
    claim_files(outs, overwrite, (file for source in sources if source for file in source_files(source)))


def claim_manifest(out: StrPath, overwrite: bool, *sources: StrPath | None) -> None:
    claim_manifests([out], overwrite, sources)


def audio_paths(examples: Iterable[Example]) -> Iterator[str]:
    """Lazy, since it matters only when an output exists."""
    yield from {clip.path for example in examples for clip in example.audio}


def save_manifest(out: StrPath, examples: Sequence[Example], keep_splits: bool = False) -> dict[str, Any]:
    """Write the rows, and return the file's entry in a verb's result."""
    if not examples:
        raise EartuneError("no row is left, so nothing was written. Loosen the limits.", out)
    spare_inputs([out], audio_paths(examples))
    write_manifest(out, examples, keep_splits)
    return {"file": str(out), "rows": len(examples)}
