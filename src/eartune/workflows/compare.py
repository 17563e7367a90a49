"""Compare two predictions files."""

from typing import Any

from eartune.core.files import StrPath
from eartune.data.columns import Columns
from eartune.results.compare import compare_graded
from eartune.results.pairing import grade_files, in_step
from eartune.results.reading import read_predictions
from eartune.tasks.registry import get_task


def compare(
    baseline: StrPath, tuned: StrPath, *, task: str = "asr", columns: Columns | None = None, **task_options: Any
) -> dict[str, Any]:
    """Return the Change from `baseline` to `tuned`. Both are scored afresh, under the options that `score` takes."""
    scorer = get_task(task, **task_options)
    new, old = in_step([read_predictions(path, scorer, columns) for path in (tuned, baseline)])
    after, before = grade_files(scorer, [new, old])
    result = compare_graded(before, after)
    return result | {"warnings": old.warnings + new.warnings + result["warnings"]}
