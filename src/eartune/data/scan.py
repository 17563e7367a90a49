"""The rows of a source's chosen splits, under the manifest's names."""

import os
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from eartune.core.errors import EartuneError, located
from eartune.core.files import StrPath
from eartune.data.columns import (
    TIME_FIELDS,
    Columns,
    by_field,
    columns_where_found,
    find_column,
    is_spontaneous_speech,
    new_names,
    require_chosen,
)
from eartune.data.fields import is_set
from eartune.data.formats.chat import flatten_chat, is_chat
from eartune.data.formats.hub import HUB_PREFIX
from eartune.data.formats.label_studio import may_hold_regions, region_rows
from eartune.data.formats.lhotse import CUT_TYPES, flatten_cut
from eartune.data.formats.lines import NumberedRows, Row
from eartune.data.problems import count_of
from eartune.data.sources import Part, open_source
from eartune.data.split_names import ALL, UNASSIGNED, choice_error, parse_source, split_column, split_in

MOST_ROWS = 20_000_000
_SPLITS_NAMED = 20


class _Layout(NamedTuple):
    """What a row's keys mean."""

    renamed: dict[str, str]
    split_column: str | None
    is_chat: bool
    may_hold_regions: bool
    blank_is_untranscribed: bool


class Scan:
    """A source of several splits needs a choice in its name, unless `every_split` asks for all of them."""

    def __init__(self, source: StrPath, columns: Columns | None = None, every_split: bool = False) -> None:
        self._columns = by_field(columns)
        self.path, self.choice = parse_source(os.fspath(source))
        # All of a Hub repository may be terabytes.
        if every_split and not self.choice and not HUB_PREFIX.match(self.path):
            self.choice = [ALL]
        self.source = open_source(self.path, self._columns)
        self._chosen = self._choose_parts()
        self.parts = {name: self.source.parts[name] for name in self._chosen}
        self.file = next(iter(self.parts.values())).file if len(self.parts) == 1 else self.path
        self.skipme_rows = 0
        self.other_rows: Counter[str] = Counter()
        # Rows mostly share their keys, so what the keys mean is worked out once.
        self._layouts: dict[tuple[str, ...], _Layout] = {}

    def find_columns(self) -> list[str]:
        """The names of the columns, from only as many rows as it takes to find the chosen ones."""
        known = 0
        for _ in chain.from_iterable(map(self.rows, self.parts)):
            if len(self._layouts) > known:
                known, names = len(self._layouts), self._column_names()
                if all(find_column(names, wanted) for wanted in self._columns.values() if wanted):
                    break
        return self._column_names()

    def describe_left_out(self) -> list[str]:
        """Rows of other splits are counted too, because a misspelt split is one of them."""
        notes = [f"Left out {count_of(self.skipme_rows, 'row')} marked _skipme."] if self.skipme_rows else []
        if others := [f"{name} ({count_of(rows, 'row')})" for name, rows in self.other_rows.items()]:
            notes.append(f"Left out the other splits: {', '.join(others[:_SPLITS_NAMED])}.")
        return notes

    def require_columns(self) -> None:
        if self._layouts:
            with located(self.file):
                require_chosen(self._column_names(), self._columns)

    def rows(self, name: str) -> NumberedRows:
        """Of one of the parts. Where there are several, each row is marked with its part."""
        part, wanted, found = self.parts[name], self._chosen[name], set()
        is_marked, is_filtered, is_output = len(self.parts) > 1, wanted and ALL not in wanted, False
        for line, written in part.rows:
            if line > MOST_ROWS:
                raise EartuneError(f"a data set may have {MOST_ROWS:,} rows at most. Split the file.", part.file)
            if isinstance(written, EartuneError):
                yield line, written
                continue
            try:
                row, layout = self._in_manifest_form(written, part)
                column = layout.split_column
                found.add(split := split_in(column, row[column]) if column else UNASSIGNED)
                is_output = "finish_reason" in row
                if is_filtered and split not in wanted:
                    self.other_rows[split] += 1
                    continue
                if is_marked:
                    row["split"] = name if split in (name, UNASSIGNED) else f"{name}/{split}"
                if "_skipme" in row and is_set(row["_skipme"]):
                    self.skipme_rows += 1
                elif layout.may_hold_regions:
                    yield from ((line, region) for region in region_rows(row))
                else:
                    yield line, row
            except EartuneError as error:
                if is_set(written.get("_skipme")):
                    self.skipme_rows += 1
                else:
                    yield line, error
        unknown = min(wanted - found - {ALL}, default=None)
        # The rows of our own predictions were chosen when they were decoded.
        if (unknown and found) or (len(found) > 1 and not wanted and not is_output):
            within = f"{name}/" if len(self.source.parts) > 1 or name in found else ""
            raise choice_error(self.path, found, unknown, within)

    def _column_names(self) -> list[str]:
        return list({name: None for names in self._layouts for name in names})

    def _choose_parts(self) -> dict[str, set[str]]:
        """The chosen parts, each with the values that are wanted of its column of splits."""
        names = list(self.source.parts)
        if ALL in self.choice or (len(names) == 1 and not self.choice):
            return {name: set(self.choice) & {ALL} for name in names}
        if not self.choice:
            raise choice_error(self.path, names)
        chosen: dict[str, set[str]] = {}
        for wanted in self.choice:
            holder = max((name for name in names if wanted.startswith(f"{name}/")), key=len, default=None)
            if wanted in names:
                chosen.setdefault(wanted, set())
            elif holder:
                chosen.setdefault(holder, set()).add(wanted.removeprefix(f"{holder}/"))
            elif len(names) == 1:
                chosen.setdefault(names[0], set()).add(wanted)
            else:
                raise choice_error(self.path, names, wanted)
        return chosen

    def _in_manifest_form(self, row: Row, part: Part) -> tuple[Row, _Layout]:
        if "type" in row and row["type"] in CUT_TYPES:
            row = flatten_cut(row, part.folder)
        layout = self._layout(row)
        if layout.is_chat:
            row = flatten_chat(row)
            layout = self._layout(row)
        if renamed := layout.renamed:
            named = {renamed.get(name, name): value for name, value in row.items()}
            # Beside embedded audio, `start` and `end` tell where the clip was cut from, and must not cut it again.
            if "offset" in renamed.values() and isinstance(named.get("audio_filepath"), dict | bytes):
                kept = renamed | {name: f"original_{name}" for name, new in renamed.items() if new in TIME_FIELDS}
                named = {kept.get(name, name): value for name, value in row.items()}
            if layout.blank_is_untranscribed and named.get("text") == "":
                named["text"] = None
            row = named
        return row, layout

    def _layout(self, row: Row) -> _Layout:
        names = tuple(row)
        layout = self._layouts.get(names)
        if layout is None:
            renamed = new_names(names, self._columns)
            column = split_column(tuple(renamed.get(name, name) for name in names))
            if column and self._columns.get("split") == "":
                renamed[column], column = f"original_{column}", None
            layout = _Layout(renamed, column, is_chat(names), may_hold_regions(names), is_spontaneous_speech(names))
            self._layouts[names] = layout
        return layout


def columns_by_source(sources: Iterable[StrPath], columns: Columns | None) -> list[Columns]:
    """The chosen columns that each source has. One that none of them has is an error."""
    sources, columns = list(sources), by_field(columns)
    if len(sources) < 2 or not any(columns.values()):
        return [columns] * len(sources)
    return columns_where_found([Scan(source, columns, every_split=True).find_columns() for source in sources], columns)
