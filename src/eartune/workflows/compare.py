"""Compare two predictions files."""

from typing import Any

from eartune.core.files import StrPath
from eartune.data.columns import Columns
from eartune.results.compare import compare_files
from eartune.results.types import Comparison
from eartune.tasks.registry import get_task


def compare(
    baseline: StrPath, tuned: StrPath, *, task: str = "asr", columns: Columns | None = None, **task_options: Any
) -> Comparison:
    """Compare `tuned` with `baseline`. Both are scored afresh, under the options that `score` takes."""
    return compare_files(get_task(task, **task_options), baseline, tuned, columns)
