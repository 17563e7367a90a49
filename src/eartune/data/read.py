"""Turns rows of any format into examples, without opening their audio."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from eartune.core.errors import EartuneError, located
from eartune.core.files import StrPath
from eartune.core.records import AudioRef, Example
from eartune.data.columns import TIME_FIELDS, Columns, by_field, missing_column, new_names, require_chosen
from eartune.data.fields import coerce_slice, coerce_text, is_set
from eartune.data.formats.chat import flatten_chat, is_chat
from eartune.data.formats.embedded import TarredShards, stored_path
from eartune.data.formats.lhotse import CUT_TYPES, flatten_cut
from eartune.data.formats.lines import NumberedRows, Row
from eartune.data.problems import bad_rows_error
from eartune.data.sources import open_source

MOST_ROWS = 20_000_000


@dataclass
class Reading:
    """What a source holds. Each problem is a line number and a message."""

    file: str
    examples: list[Example] = field(default_factory=list)
    problems: list[tuple[int, str]] = field(default_factory=list)
    skipme_rows: int = 0


def read_examples(source: StrPath, columns: Columns | None = None) -> list[Example]:
    """Read a file, a folder or an `hf://` name. `columns` maps a field to the column that fills it."""
    reading = read_source(source, columns)
    if reading.problems:
        raise bad_rows_error(reading.problems, reading.file, "Correct or remove them.")
    return reading.examples


def read_source(source: StrPath, columns: Columns | None = None) -> Reading:
    """Like `read_examples`, but bad rows are collected."""
    columns = by_field(columns)
    file, folder, rows = open_source(os.fspath(source), columns)
    with _no_cycle_collection():
        return _ExampleBuilder(file, folder, columns).read(rows)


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
    """Builds the examples of one source, whose relative paths start at `folder`."""

    def __init__(self, file: str, folder: Path, columns: Columns) -> None:
        self._file, self._folder, self._columns = file, folder, columns
        self._prefix = f"{folder.as_posix().rstrip('/')}/"
        self._has_clips_folder = (folder / "clips").is_dir()
        # Rows mostly share their keys, so what the keys mean is worked out once.
        self._layouts: dict[tuple[str, ...], tuple[bool, dict[str, str]]] = {}
        self._ids = UniqueNames()

    def read(self, rows: NumberedRows) -> Reading:
        reading = Reading(self._file)
        for line, row in rows:
            if line > MOST_ROWS:
                raise EartuneError(f"a data set may have {MOST_ROWS:,} rows at most. Split the file.", self._file)
            try:
                if isinstance(row, EartuneError):
                    raise row
                if "_skipme" in row and is_set(row["_skipme"]):
                    reading.skipme_rows += 1
                else:
                    reading.examples.append(self._build(line, row))
            except EartuneError as error:
                reading.problems.append((line, str(error)))
        self._check_as_a_whole(reading)
        return reading

    def _check_as_a_whole(self, reading: Reading) -> None:
        """A fault of every row is one fault of the file."""
        if self._layouts:
            with located(self._file):
                require_chosen({name: None for names in self._layouts for name in names}, self._columns)
        if reading.examples:
            return
        if not reading.problems:
            cause = "every row is marked _skipme." if reading.skipme_rows else "there are no rows or audio files here."
            raise EartuneError(cause, self._file)
        if len(reading.problems) > 1 and len({message for _, message in reading.problems}) == 1:
            raise EartuneError(f"{reading.problems[0][1]} Every row is like this.", self._file, reading.problems[0][0])

    def _build(self, line: int, row: Row) -> Example:
        row = self._in_manifest_form(row)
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

    def _in_manifest_form(self, row: Row) -> Row:
        if "type" in row and row["type"] in CUT_TYPES:
            row = flatten_cut(row, self._folder)
        elif "shard_id" in row:
            row = self._shards.locate(row)
        chat, renamed = self._layout(row)
        if chat:
            row = flatten_chat(row)
            renamed = self._layout(row)[1]
        if renamed:
            named = {renamed.get(name, name): value for name, value in row.items()}
            # Beside embedded audio, `start` and `end` tell where the clip was cut from, and must not cut it again.
            if "offset" in renamed.values() and isinstance(named.get("audio_filepath"), dict | bytes):
                kept = renamed | {name: f"original_{name}" for name, new in renamed.items() if new in TIME_FIELDS}
                named = {kept.get(name, name): value for name, value in row.items()}
            row = named
        if "audio_filepath" not in row:
            raise EartuneError(missing_column("audio", row))
        return row

    def _layout(self, row: Row) -> tuple[bool, dict[str, str]]:
        names = tuple(row)
        layout = self._layouts.get(names)
        if layout is None:
            layout = self._layouts[names] = (is_chat(names), new_names(names, self._columns))
        return layout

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
            # Common Voice names its clips without their folder.
            in_clips = self._has_clips_folder and "/" not in path and not os.access(self._prefix + path, os.F_OK)
            path = f"{self._prefix}clips/{path}" if in_clips else self._prefix + path
        if "/../" in path:
            return str(Path(path).parent.resolve() / Path(path).name)
        return os.path.normpath(path) if "/./" in path or "//" in path else path
