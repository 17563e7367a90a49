"""Turns rows of any format into examples, without opening their audio."""

import gc
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from eartune.core.errors import EartuneError
from eartune.core.files import StrPath
from eartune.core.progress import say, warn
from eartune.core.records import AudioRef, Example
from eartune.data.columns import Columns, missing_column
from eartune.data.fields import coerce_slice, coerce_text
from eartune.data.formats.embedded import TarredShards, stored_path
from eartune.data.formats.lines import Row
from eartune.data.formats.listing import describe_unread
from eartune.data.problems import bad_rows_error
from eartune.data.scan import Scan, columns_by_source
from eartune.data.sources import Part
from eartune.data.unread import unread_files

# Common Voice names its clips without their folder.
_CLIP_FOLDERS = ("clips", "audios")


@dataclass
class Reading:
    """What a source holds. Each problem is a line number and a message, which names its file if there are several."""

    file: str
    examples: list[Example] = field(default_factory=list)
    problems: list[tuple[int, str]] = field(default_factory=list)
    skipme_rows: int = 0
    unread_files: int = 0
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    labelled_by_folder: bool = False

    def add_problem(self, file: str, line: int, error: EartuneError) -> None:
        self.problems.append((line, str(error) if file == self.file else f"{file}: {error}"))


def read_examples(source: StrPath, columns: Columns | None = None) -> list[Example]:
    """Read a file, a folder or an `hf://` name. `columns` maps a field to the column that fills it."""
    reading = read_source(source, columns)
    if reading.problems:
        raise bad_rows_error(reading.problems, reading.file, "Correct or remove them.")
    for tell, remarks in ((say, reading.notes), (warn, reading.warnings)):
        for remark in remarks:
            tell(f"{source}: {remark}")
    return reading.examples


def read_each(sources: Sequence[StrPath], columns: Columns | None = None) -> list[list[Example]]:
    """The sources of one command. A chosen column applies to those that have it."""
    return list(map(read_examples, sources, columns_by_source(sources, columns)))


def read_source(source: StrPath, columns: Columns | None = None, every_split: bool = False) -> Reading:
    """Like `read_examples`, but bad rows are collected."""
    scan, ids = Scan(source, columns, every_split), UniqueNames()
    reading = Reading(scan.file, warnings=scan.source.warnings, labelled_by_folder=scan.source.labelled_by_folder)
    with _no_cycle_collection():
        for name, part in scan.parts.items():
            build = _ExampleBuilder(part, ids).build
            for line, row in scan.rows(name):
                try:
                    if isinstance(row, EartuneError):
                        raise row
                    reading.examples.append(build(line, row))
                except EartuneError as error:
                    reading.add_problem(part.file, line, error)
            reading.warnings += part.warnings
    scan.require_columns()
    reading.skipme_rows, reading.notes = scan.skipme_rows, scan.describe_left_out()
    if unread := unread_files(scan, reading.examples):
        reading.unread_files = len(unread)
        reading.warnings.append(describe_unread(unread))
    if not reading.examples:
        _refuse_as_a_whole(reading)
    return reading


def _refuse_as_a_whole(reading: Reading) -> None:
    """A fault of every row is one fault of the file."""
    if not reading.problems:
        cause = "every row is marked _skipme." if reading.skipme_rows else "there are no rows or audio files here."
        raise EartuneError(" ".join([cause, *reading.warnings]), reading.file)
    if len(reading.problems) > 1 and len({message for _, message in reading.problems}) == 1:
        raise EartuneError(f"{reading.problems[0][1]} Every row is like this.", reading.file, reading.problems[0][0])


@contextmanager
def _no_cycle_collection() -> Iterator[None]:
    """Rows hold no cycles, and searching them for some takes over a quarter of the time of reading."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class UniqueNames:
    """Gives out "a", then "a#2", then "a#3"."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def claim(self, name: str) -> str:
        unique = name
        while unique in self._uses:
            self._uses[name] += 1
            unique = f"{name}#{self._uses[name]}"
        self._uses[unique] = 1
        return unique


class _ExampleBuilder:
    def __init__(self, part: Part, ids: UniqueNames) -> None:
        self._file, self._folder, self._ids = part.file, part.folder, ids
        self._prefix = f"{part.folder.as_posix().rstrip('/')}/"
        self._clip_folder = next((name for name in _CLIP_FOLDERS if (part.folder / name).is_dir()), None)

    def build(self, line: int, row: Row) -> Example:
        if "audio_filepath" not in row:
            if "annotations" in row and "data" in row:
                raise EartuneError("this looks like Label Studio's full JSON. Export it as CSV or JSON-MIN.")
            raise EartuneError(missing_column("audio", row))
        if "shard_id" in row:
            row = self._shards.locate(row)
        coerce_text(row)
        offset, duration, channel = coerce_slice(row)
        written = row["audio_filepath"]
        if type(written) is str:
            row["audio_filepath"] = path = self._locate(written)
            audio: tuple[AudioRef, ...] = (AudioRef(path, offset, duration, channel),)
        else:
            paths = [self._locate(stored_path(item)) for item in (written if type(written) is list else [written])]
            if not paths or (len(paths) > 1 and "offset" in row):
                raise EartuneError("a row needs one clip, or a list of whole clips with no offset.")
            row["audio_filepath"] = paths if len(paths) > 1 else paths[0]
            audio = tuple(AudioRef(path, offset, duration, channel) for path in paths)
            written = "+".join(Path(path).name for path in paths)
        name = row.get("id") or (f"{written}@{offset}" if offset else written)
        return Example(self._ids.claim(name), audio, row, self._file, line)

    @cached_property
    def _shards(self) -> TarredShards:
        return TarredShards(self._folder)

    def _locate(self, written: Any) -> str:
        """An absolute path. Strings stand in for `Path` here, which would take most of the time of reading."""
        if type(written) is not str or not (path := written.strip()) or "\0" in path:
            raise EartuneError(f"the audio must be a file's path, not {written!r:.60}.")
        if "\\" in path:
            path = path.replace("\\", "/")
        if "://" in path:
            raise EartuneError(f"{path} is an address, which is never fetched. Download it, and give its path.")
        if path[0] == "~":
            path = os.path.expanduser(path)  # noqa: PTH111
        if path[0] != "/" and path[1:3] != ":/":
            in_clips = self._clip_folder and "/" not in path and not os.access(self._prefix + path, os.F_OK)
            path = f"{self._prefix}{self._clip_folder}/{path}" if in_clips else self._prefix + path
        if "/../" in path:
            return str(Path(path).parent.resolve() / Path(path).name)
        return os.path.normpath(path) if "/./" in path or "//" in path else path
