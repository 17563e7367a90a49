"""Transcripts as files: their formats, and where they go."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from eartune.audio.decode import AUDIO_SUFFIXES
from eartune.core.errors import EartuneError, UsageError, suggest
from eartune.core.files import StrPath, json_line
from eartune.core.outputs import claim_file
from eartune.text.subtitles import SUBTITLES

FORMATS = ("txt", "json", *SUBTITLES)
_FORMAT_VERSION = 1


def render_transcript(entry: Mapping[str, Any], format: str) -> str:
    """An entry of `transcribe`'s result, as the content of a file."""
    if format in SUBTITLES:
        return SUBTITLES[format](entry["segments"], entry["duration"])
    return (
        json_line({"format_version": _FORMAT_VERSION, **entry}).decode() if format == "json" else f"{entry['text']}\n"
    )


def chosen_formats(format: str | Sequence[str] | None, out: StrPath | None) -> list[str]:
    given = format.split(",") if isinstance(format, str) else format or ()
    formats = list(dict.fromkeys(name.strip().lower() for name in given))
    if unknown := [name for name in formats if name not in FORMATS]:
        raise UsageError(f"there is no format {unknown[0]!r}. {suggest(unknown[0], FORMATS)}")
    return formats or [(out and _format_of(Path(out))) or "txt"]


def _format_of(out: Path) -> str | None:
    """None for a folder."""
    return suffix if (suffix := out.suffix[1:].lower()) in FORMATS and not out.is_dir() else None


def claim_transcripts(names: list[Path], formats: list[str], out: Path, overwrite: bool) -> list[list[Path]]:
    """The files to write for each recording, checked before any is decoded."""
    if single := _format_of(out):
        if len(names) > 1 or formats != [single]:
            raise UsageError(f"{out} can hold one recording's {single} only. Give a folder as --out.")
        targets = [[out]]
    else:
        # a.wav and a.mp3 keep their suffixes. Case is folded as macOS and Windows fold it.
        stems = Counter(str(name.with_suffix("")).lower() for name in names)
        kept = [name if stems[str(name.with_suffix("")).lower()] > 1 else name.with_suffix("") for name in names]
        if twice := [name for name, count in Counter(str(name).lower() for name in kept).items() if count > 1]:
            raise UsageError(f"two recordings are named {twice[0]}. Give the folder that holds both, or one at a time.")
        targets = [[out / f"{name}.{format}" for format in formats] for name in kept]
    for target in (target for own in targets for target in own):
        claim_file(target, overwrite)
    return targets


def audio_files(path: Path) -> list[tuple[Path, Path]]:
    """Each file, and its name within the folder that was given."""
    if not path.is_dir():
        return [(path, Path(path.name))]
    found = (file for file in path.rglob("*") if file.suffix.lower() in AUDIO_SUFFIXES and file.is_file())
    # Hidden files are not recordings: macOS leaves a "._" twin beside each file that it copies.
    if files := sorted(file for file in found if not file.name.startswith(".")):
        return [(file, file.relative_to(path)) for file in files]
    raise EartuneError(f"there is no audio in this folder. It looks for {', '.join(sorted(AUDIO_SUFFIXES))}.", path)
