"""Tasks by name."""

from dataclasses import fields
from typing import Any

from eartune.core.errors import UsageError, suggest
from eartune.tasks.asr import Transcription
from eartune.tasks.classification import Classification
from eartune.tasks.detection import Detection
from eartune.tasks.multilabel import Multilabel
from eartune.tasks.qa import QuestionAnswering
from eartune.tasks.regression import Regression
from eartune.tasks.task import Task
from eartune.tasks.translation import Translation

TASKS: dict[str, type[Task]] = {
    task.name: task
    for task in (Transcription, Translation, QuestionAnswering, Classification, Multilabel, Detection, Regression)
}


def get_task(
    name: str = "asr", *, target_field: str | None = None, normalizer: str | None = None, **options: Any
) -> Task:
    """`options` are `metric`, and for tasks with labels `labels`, `synonyms` and `positive`. None means not given."""
    if name not in TASKS:
        raise UsageError(f"There is no task named {name!r}. {suggest(name, TASKS)}")
    task = TASKS[name]
    given = {option: value for option, value in options.items() if value is not None}
    if unknown := sorted(given.keys() - {option.name for option in fields(task)}):
        raise UsageError(f"The {name} task takes no {unknown[0]}. Leave that option out, or change --task.")
    return task(target_field or task.usual_fields[0], normalizer or task.default_normalizer, **given)
