"""Pair the rows of two systems."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from eartune.core.errors import EartuneError
from eartune.tasks.cells import as_number
from eartune.tasks.task import Row, RowError, Task, for_each_row
from eartune.text.labels import phrase

_FIX = "Decode the same data with each system."


def match_rows(rows: Sequence[Row], others: Sequence[Row], others_name: str) -> list[int]:
    """For each row, the position of its partner: by id, else by audio, else by position.

    Rows with one key, such as several questions on a clip, pair in order. Nothing is dropped to make files fit.
    """
    partners: list[int] | RowError | None = None
    for field, key in (("id", _id), ("audio_filepath", _audio), ("audio_filepath", _audio_name)):
        if all(row.get(field) not in (None, "") for side in (rows, others) for row in side):
            found = _pair(rows, others, key)
            if len(found) == len(rows):
                partners = found
                break
            lone = len(found)
            partners = partners or RowError(f"{row_name(rows[lone], lone)!r} is not in {others_name}. {_FIX}", lone)
    if isinstance(partners, RowError):
        raise partners
    if len(rows) != len(others):
        raise EartuneError(f"There are {len(rows):,} rows here and {len(others):,} in {others_name}. {_FIX}")
    return partners or list(range(len(rows)))


def share_references(task: Task, source: Sequence[Row], rows: Sequence[Row], source_name: str) -> list[Row]:
    """Give matched rows the very references of `source`, and refuse those whose own differ by more than style."""
    field = task.target_field

    def share(pair: tuple[Row, Row]) -> Row:
        row, other = pair
        if row.get(field) == other.get(field):
            return row
        here, there = (task.write(task.reference(side)) for side in pair)
        if phrase(here) != phrase(there):
            raise EartuneError(
                f"The reference is {here!r:.60} here and {there!r:.60} in {source_name}. Scores against different "
                "references cannot be compared. Use the same rows for both, as they were before any normalizer."
            )
        return {**row, field: other[field]}

    return for_each_row(share, zip(rows, source, strict=True))


def row_name(row: Row, index: int) -> str:
    names = (str(row[field]) for field in ("id", "audio_filepath") if row.get(field) not in (None, ""))
    return next(names, f"row {index + 1}")


def _pair(rows: Sequence[Row], others: Sequence[Row], key: Callable[[Row], Hashable]) -> list[int]:
    """The partners, up to the first row that has none."""
    waiting: dict[Hashable, list[int]] = defaultdict(list)
    for index in reversed(range(len(others))):
        waiting[key(others[index])].append(index)
    partners = []
    for row in rows:
        if not (candidates := waiting.get(key(row))):
            break
        partners.append(candidates.pop())
    return partners


def _id(row: Row) -> Hashable:
    return str(row["id"])


def _audio(row: Row) -> tuple[str, float]:
    return str(row["audio_filepath"]).replace("\\", "/"), as_number(row.get("offset") or 0)


def _audio_name(row: Row) -> Hashable:
    """Two machines keep one corpus in different folders."""
    path, offset = _audio(row)
    return path.rpartition("/")[2], offset
