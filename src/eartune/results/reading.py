"""Read predictions files, whoever wrote them, bring them into one order, and trace a fault back to its line."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import StrPath
from eartune.data.columns import Columns, by_field, find_column, missing_column, new_names, require_chosen
from eartune.data.rows import read_rows
from eartune.results.matching import match_rows, share_references
from eartune.results.score import Graded, grade
from eartune.tasks.task import RowError, Task

_OUTPUT_NAMES = ("pred_text", "prediction", "hypothesis", "pred", "hyp")
_OTHER_FIELDS = ("finish_reason", "label_score", "scores", "entities", "synthetic", "model_labelled")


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
    columns = by_field(columns)
    lines, rows = [], []
    for line, row in read_rows(path, [*_OUTPUT_NAMES, task.target_field, *columns.values()]):
        lines.append(line)
        rows.append(row)
    if not rows:
        raise EartuneError("The file has no rows. Each needs a reference and the model's output in pred_text.", path)
    names = list(dict.fromkeys(chain.from_iterable(rows)))
    file = PredictionFile(path, rows, lines, {name: name for name in names}, [])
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
    return file


def _choose_columns(names: list[str], task: Task, columns: Columns) -> dict[str, str]:
    require_chosen(names, columns)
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
