"""Pair the rows of two prediction files."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from eartune.core.errors import EartuneError
from eartune.tasks.cells import as_number
from eartune.tasks.task import Row, RowError


def match_rows(rows: Sequence[Row], others: Sequence[Row]) -> list[int]:
    """For each row, the position of its partner: by id, else by audio, else by position.

    Rows with one key, such as several questions on a clip, pair in order. Nothing is dropped to make files fit.
    """
    failure = None
    for field, key in (("id", _id), ("audio_filepath", _audio), ("audio_filepath", _audio_name)):
        if all(row.get(field) not in (None, "") for side in (rows, others) for row in side):
            try:
                return _pair(rows, others, key)
            except RowError as error:
                failure = failure or error
    if failure:
        raise failure
    _check_counts(rows, others)
    return list(range(len(rows)))


def row_name(row: Row, index: int) -> str:
    return next(
        (str(row[field]) for field in ("id", "audio_filepath") if row.get(field) is not None), f"row {index + 1}"
    )


def _pair(rows: Sequence[Row], others: Sequence[Row], key: Callable[[Row], Hashable]) -> list[int]:
    waiting: dict[Hashable, list[int]] = defaultdict(list)
    for index in reversed(range(len(others))):
        waiting[key(others[index])].append(index)
    partners = []
    for index, row in enumerate(rows):
        if not (candidates := waiting.get(key(row))):
            cause = f"{row_name(row, index)!r} has no partner in the other file. Decode the same data with each system."
            raise RowError(cause, index)
        partners.append(candidates.pop())
    _check_counts(rows, others)
    return partners


def _check_counts(rows: Sequence[Row], others: Sequence[Row]) -> None:
    if len(rows) != len(others):
        raise EartuneError(
            f"It has {len(rows):,} rows and the other file has {len(others):,}. Decode the same data with each system."
        )


def _id(row: Row) -> Hashable:
    return str(row["id"])


def _audio(row: Row) -> Hashable:
    return str(row["audio_filepath"]), as_number(row.get("offset") or 0)


def _audio_name(row: Row) -> Hashable:
    """Two machines keep one corpus in different folders."""
    return str(row["audio_filepath"]).replace("\\", "/").rpartition("/")[2], as_number(row.get("offset") or 0)
