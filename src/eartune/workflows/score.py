"""Score a predictions file."""

from collections.abc import Sequence
from typing import Any

from eartune.core.files import StrPath, listed
from eartune.data.columns import Columns
from eartune.results.reading import read_predictions
from eartune.results.score import score_rows
from eartune.results.types import Score
from eartune.tasks.registry import get_task


def score(
    predictions: StrPath,
    *,
    task: str = "asr",
    by: Sequence[str] = (),
    columns: Columns | None = None,
    **task_options: Any,
) -> Score:
    """Return the Score, broken down by each field in `by`.

    `task_options` are `target_field`, `normalizer`, `metric`, `labels`, `synonyms` and `positive`.
    """
    scorer = get_task(task, **task_options)
    file = read_predictions(predictions, scorer, columns)
    with file.located():
        result = score_rows(scorer, file.rows, [file.field(name) for name in listed(by)])
    result["warnings"][:0] = file.warnings
    return result
