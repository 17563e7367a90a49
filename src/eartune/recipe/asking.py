"""Settles the task, the prompt and the labels from a model's info and the data, and makes requests with them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from eartune.checkpoint.info import ModelInfo
from eartune.core.errors import UsageError
from eartune.core.records import Example, Request
from eartune.recipe.schema import Recipe
from eartune.tasks.labelled import LabelledTask
from eartune.tasks.registry import get_task
from eartune.tasks.task import Task


def as_trained[R: Recipe](recipe: R, info: ModelInfo) -> tuple[R, Task]:
    """Unless told otherwise, use a model for the task, and with the prompt, that it was trained on."""
    recipe = recipe.with_defaults({"task": info.task or "asr", "language": info.language})
    if recipe.task == info.task:
        trained = {"target_field": info.target_field, "prompt": info.prompt, "system_prompt": info.system_prompt}
        recipe = recipe.with_defaults(trained | {"decode.tokens_per_second": info.tokens_per_second})
        if info.labels and recipe.target_field == info.target_field:
            recipe = _with_labels(recipe, info.labels).with_defaults({"positive": info.positive})
    options = {name: getattr(recipe, name) for name in ("target_field", "normalizer", "metric", "positive")}
    return recipe, get_task(str(recipe.task), **options)


def as_inherited(recipe: Recipe, info: ModelInfo) -> tuple[Recipe, Task]:
    """For training further. The new data decides the language, the length cap, the labels and a prompt made of them."""
    prompt = None if info.prompt_was_derived else info.prompt
    fresh = replace(info, prompt=prompt, language=None, tokens_per_second=None, labels=None, positive=None)
    return as_trained(recipe, fresh)


def fit_to_data(recipe: Recipe, task: Task, examples: Sequence[Example]) -> tuple[Recipe, Task]:
    """Settle what depends on the rows: the labels, which of two is positive, and the default prompt."""
    asking = task
    if isinstance(task, LabelledTask):
        recipe = _with_labels(recipe, task.label_set(examples)).with_defaults({"target_field": task.target_field})
        asking = replace(task, labels=recipe.labels or ())
        task = task.with_positive(asking.labels)
        recipe = recipe.with_defaults({"positive": getattr(task, "positive", None)})
    elif recipe.labels:
        raise UsageError(f"the {task.name} task has no labels. Leave that setting out, or change --task.")
    if recipe.decode.window_seconds and not scores_labels(recipe, task):
        raise UsageError(
            "decode.window_seconds pools label scores, so it needs classification or detection, and no more labels "
            "than decode.max_scored_labels."
        )
    if recipe.decode.window_pooling == "max" and not recipe.positive:
        raise UsageError("decode.window_pooling=max seeks the positive label, so it needs --task detection.")
    default = asking.default_prompt(examples)
    if recipe.prompt in (None, default):
        task.require_prompts(examples)
    return recipe.with_defaults({"prompt": default}), task


def fit_to_training(recipe: Recipe, task: Task, train: Sequence[Example]) -> tuple[Recipe, Task]:
    """As `fit_to_data`, and also what the trained model will be asked with and chosen by."""
    defaults = {"target_field": task.target_field, "metric": task.selection_metric(train)}
    recipe = recipe.with_defaults(shared_asking(train) | defaults)
    return fit_to_data(recipe, replace(task, metric=recipe.metric), train)


def request_for(example: Example, recipe: Recipe) -> Request:
    """The recipe only fills gaps. A row's own empty prompt is kept too: it trains a model to work without one."""
    prompt = (recipe.prompt or "") if example.prompt is None else example.prompt
    system_prompt = recipe.system_prompt if example.system_prompt is None else example.system_prompt
    # Some families write the language into the prompt, which would give away an answer that is the language.
    is_answer = recipe.labels and example.language == example.row.get(recipe.target_field or "")
    language = recipe.language if is_answer else example.language or recipe.language
    return Request(example.id, example.audio, prompt, system_prompt, language)


def default_request(recipe: Recipe, task: Task) -> Request:
    """For audio that comes with no prompt or language."""
    prompt = task.default_prompt([]) if recipe.prompt is None else recipe.prompt
    return Request("", (), prompt, recipe.system_prompt, recipe.language)


def shared_asking(rows: Sequence[Example | Request]) -> dict[str, str | None]:
    """The prompts and the language that all rows agree on. Rows and clips that come without them get these."""
    values = {name: {getattr(row, name) for row in rows} for name in ("prompt", "system_prompt", "language")}
    return {name: found.pop() for name, found in values.items() if len(found) == 1}


def _with_labels[R: Recipe](recipe: R, labels: Iterable[str]) -> R:
    return recipe.replace({"labels": tuple(sorted({*(recipe.labels or ()), *labels})) or None})


def scores_labels(recipe: Recipe, task: Task) -> bool:
    return task.scores_labels and len(recipe.labels or ()) <= recipe.decode.max_scored_labels
