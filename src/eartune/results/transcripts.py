"""Transcripts as files: their formats, and where they go."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from eartune.audio.decode import AUDIO_SUFFIXES
from eartune.core.errors import EartuneError, UsageError, printable, suggest
from eartune.core.files import StrPath, json_line
from eartune.core.progress import warn
from eartune.core.records import Prediction, Segment
from eartune.data.formats.listing import describe_unread, visible_files
from eartune.text.subtitles import SUBTITLES

FORMATS = ("txt", "json", *SUBTITLES)
_FORMAT_VERSION = 1


def transcript_entry(file: Path, seconds: float, answer: Prediction, timed: bool) -> dict[str, Any]:
    entry = {
        "audio_filepath": str(file),
        "duration": seconds,
        "text": answer.text,
        "finish_reason": answer.finish_reason,
    }
    # A label is about the whole recording.
    whole = [Segment(start=0.0, end=seconds, text=answer.text)] if answer.text else []
    return entry | ({"segments": answer.segments or whole} if timed else {})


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


def transcript_files(names: list[Path], formats: list[str], out: Path) -> list[list[Path]]:
    """The files to write for each recording."""
    if single := _format_of(out):
        if len(names) > 1 or formats != [single]:
            raise UsageError(f"{out} can hold one recording's {single} only. Give a folder as --out.")
        return [[out]]
    # a.wav and a.mp3 keep their suffixes. Case is folded as macOS and Windows fold it.
    stems = Counter(str(name.with_suffix("")).lower() for name in names)
    kept = [name if stems[str(name.with_suffix("")).lower()] > 1 else name.with_suffix("") for name in names]
    if twice := [name for name, count in Counter(str(name).lower() for name in kept).items() if count > 1]:
        cause = f"two recordings are named {printable(twice[0])}."
        raise UsageError(f"{cause} Give the folder that holds both, or one at a time.")
    return [[out / f"{name}.{format}" for format in formats] for name in kept]


def log_file(out: Path, job: str) -> Path:
    """Where an unfinished job keeps its answers."""
    return (out.parent if _format_of(out) else out) / f".eartune-{job[:16]}.jsonl"


def audio_files(path: Path) -> list[tuple[Path, Path]]:
    """Each file, and its name within the folder that was given."""
    if not path.is_dir():
        return [(path, Path(path.name))]
    files = visible_files(path)
    if not (names := [name for name in files if name.suffix.lower() in AUDIO_SUFFIXES]):
        raise EartuneError(f"there is no audio in this folder. It looks for {', '.join(sorted(AUDIO_SUFFIXES))}.", path)
    if others := [name for name in files if name.suffix.lower() not in AUDIO_SUFFIXES and not _format_of(name)]:
        warn(f"{printable(path)}: {describe_unread(others)}")
    return [(path / name, name) for name in names]
