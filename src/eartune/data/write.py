"""Writes examples as a NeMo manifest."""

import gzip
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from eartune.audio.decode import AUDIO_SUFFIXES
from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import StrPath, atomic, json_line
from eartune.core.outputs import claim_file
from eartune.core.records import Example
from eartune.data.formats.embedded import unpacked_folder

_OTHER_FORMATS = AUDIO_SUFFIXES | {".csv", ".tsv", ".parquet", ".xlsx"}


def audio_folder_of(manifest: StrPath) -> Path:
    """Where audio that is made for a manifest goes."""
    manifest = Path(manifest)
    return manifest.parent.resolve() / f"{Path(manifest.name.removesuffix('.gz')).stem}_audio"


def write_manifest(path: StrPath, examples: Iterable[Example]) -> None:
    """Audio under the manifest's folder gets a relative path, so that the folder can be moved.

    Audio that was unpacked into the cache is copied beside the manifest, so that the cache can be emptied.
    """
    path = Path(path)
    inside, cache, own_audio = f"{path.parent.resolve()}/", f"{unpacked_folder()}/", audio_folder_of(path)

    def place(audio: str) -> str:
        if audio.startswith(cache):
            audio = str(keep_copy(Path(audio), own_audio))
        return audio.removeprefix(inside)

    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with atomic(path) as scratch, opener(scratch, "wb") as out:
        for example in examples:
            paths = [place(clip.path) for clip in example.audio]
            try:
                out.write(json_line({**example.row, "audio_filepath": paths if len(paths) > 1 else paths[0]}))
            except TypeError as error:
                raise EartuneError(
                    f"the row cannot be written as JSON ({error}).", example.file, example.line
                ) from None


def keep_copy(unpacked: Path, folder: Path) -> Path:
    """The name is the content's digest, so a copy that is already there is the same audio."""
    copy = folder / unpacked.name
    if not copy.exists():
        with atomic(copy) as scratch:
            shutil.copyfile(unpacked, scratch)
    return copy


def claim_manifest(out: StrPath, overwrite: bool, inputs: Iterable[StrPath] = ()) -> None:
    if Path(Path(out).name.lower().removesuffix(".gz")).suffix in _OTHER_FORMATS:
        raise UsageError("the output is a JSON-lines file. End its name in .json or .jsonl.", out)
    claim_file(out, overwrite, inputs)


def save_manifest(out: StrPath, examples: Sequence[Example]) -> dict[str, Any]:
    """Write the rows, and return the file's entry in a verb's result."""
    if not examples:
        raise EartuneError("no row is left, so nothing was written. Loosen the limits.", out)
    write_manifest(out, examples)
    return {"file": str(out), "rows": len(examples)}
