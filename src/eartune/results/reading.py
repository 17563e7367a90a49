"""Read predictions files, whoever wrote them, bring them into one order, and trace a fault back to its line."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import StrPath
from eartune.data.columns import Columns, by_field, columns_where_found, find_column, missing_column, new_names
from eartune.data.fields import refuse_spreadsheet_error, require_transcript, split_language
from eartune.data.rows import read_rows
from eartune.data.split_names import split_column, split_in
from eartune.results.chunks import join_chunks
from eartune.results.matching import match_rows, share_references
from eartune.results.score import Graded, grade
from eartune.tasks.task import RowError, Task, for_each_row

_OUTPUT_NAMES = ("pred_text", "prediction", "hypothesis", "pred", "hyp")
_OTHER_FIELDS = (
    *("finish_reason", "label_score", "scores", "entities", "synthetic", "model_labelled"),
    *("parent_id", "chunk_index"),
)


@dataclass(frozen=True)
class PredictionFile:
    """`rows` use eartune's field names. `names` maps each of the file's own columns to its name in `rows`."""

    path: StrPath
    rows: list[dict[str, Any]]
    lines: list[int]
    names: dict[str, str]
    warnings: list[str]

    def field(self, column: str) -> str:
        return self.names.get(find_column(self.names, column) or column, column)

    @contextmanager
    def located(self) -> Iterator[None]:
        """Put this file's name, and the row's line, on an error about its rows."""
        try:
            yield
        except RowError as error:
            raise EartuneError(error.cause, self.path, self.lines[error.index]) from None
        except EartuneError as error:
            if error.file or isinstance(error, UsageError):
                raise
            raise EartuneError(error.message, self.path) from None

    def reordered(self, order: Sequence[int]) -> "PredictionFile":
        rows, lines = [self.rows[index] for index in order], [self.lines[index] for index in order]
        return PredictionFile(self.path, rows, lines, self.names, self.warnings)


def read_predictions(path: StrPath, task: Task, columns: Columns | None = None) -> PredictionFile:
    return read_in_step([path], task, columns)[0]


def read_in_step(paths: Sequence[StrPath], task: Task, columns: Columns | None = None) -> list[PredictionFile]:
    """The files, with their rows in the order of the first. A chosen column applies to those that have it."""
    columns = by_field(columns)
    files = [_read_as_written(path, [*_OUTPUT_NAMES, task.target_field, *columns.values()]) for path in paths]
    with files[0].located():
        chosen = columns_where_found([list(file.names) for file in files], columns)
    return in_step([_understood(file, task, own) for file, own in zip(files, chosen, strict=True)])


def _read_as_written(path: StrPath, expected: list[str]) -> PredictionFile:
    lines, rows = [], []
    for line, row in read_rows(path, expected):
        lines.append(line)
        rows.append(row)
    if not rows:
        raise EartuneError("The file has no rows. Each needs a reference and the model's output in pred_text.", path)
    return PredictionFile(path, rows, lines, {name: name for name in chain.from_iterable(rows)}, [])


def _understood(file: PredictionFile, task: Task, columns: Columns) -> PredictionFile:
    path, rows, names = file.path, file.rows, list(file.names)
    with file.located():
        renames = new_names(names, _choose_columns(names, task, columns))
    file.names.update(renames)
    if renames:
        rows[:] = [{renames.get(name, name): value for name, value in row.items()} for row in rows]
    fields = file.names.values()
    if task.target_field == task.usual_fields[0] and task.target_field not in fields and "text" in fields:
        file.warnings.append(f"{path} has no {task.target_field!r}, so its 'text' is taken as the reference.")
        for row in rows:
            row[task.target_field] = row.get("text")
    if (column := split_column(tuple(fields))) and len({split_in(column, row.get(column)) for row in rows}) > 1:
        file.warnings.append(f"{path} holds several splits, which are scored as one. `score --by {column}` parts them.")
    with file.located():
        for_each_row(partial(_clean, task), rows)
        if not (joined := join_chunks(task, rows)):
            return file
    lines = [file.lines[index] for index in joined.firsts]
    return PredictionFile(path, joined.rows, lines, file.names, file.warnings + joined.warnings)


def _clean(task: Task, row: dict[str, Any]) -> None:
    """Nothing that a spreadsheet or a model's template wrote is scored as words."""
    for field in (task.target_field, "pred_text"):
        if isinstance(text := row.get(field), str):
            refuse_spreadsheet_error(field, text)
            row[field] = split_language(text)[0]
    if task.transcribes and isinstance(text := row.get(task.target_field), str) and not row.get("context"):
        require_transcript(text)


def _choose_columns(names: list[str], task: Task, columns: Columns) -> dict[str, str]:
    targets = task.usual_fields if task.target_field == task.usual_fields[0] else (task.target_field,)
    candidates = {"pred_text": _OUTPUT_NAMES, task.target_field: targets, **{name: (name,) for name in _OTHER_FIELDS}}
    chosen = dict(columns)
    for field, usual in candidates.items():
        if found := next(filter(None, (find_column(names, name) for name in usual)), None):
            chosen.setdefault(field, found)
    if "pred_text" not in chosen:
        raise EartuneError(f"This is not a predictions file: {missing_column('pred_text', names)}")
    return chosen


def in_step(files: Sequence[PredictionFile]) -> list[PredictionFile]:
    """The files, with their rows in the order of the first."""
    first, *others = files
    with first.located():
        return [first, *(other.reordered(match_rows(first.rows, other.rows, str(other.path))) for other in others)]


def grade_files(task: Task, files: Sequence[PredictionFile]) -> list[Graded]:
    """Grade files that are in step, all against the first one's references."""
    graded = []
    for file in files:
        with file.located():
            graded.append(grade(task, share_references(task, files[0].rows, file.rows, str(files[0].path))))
    return graded
