"""The choice that `--engine` makes. Needs no torch."""

from typing import Any

from eartune.core.errors import UsageError
from eartune.core.progress import say
from eartune.decoding.backends.vllm import identify_vllm
from eartune.recipe.schema import Recipe
from eartune.tasks.task import Task


def uses_vllm(recipe: Recipe, task: Task) -> bool:
    """Label scores need the exact log-probabilities of given tokens, so those tasks stay on the built-in engine."""
    return recipe.engine == "vllm" and not task.scores_labels


def identify_engine(recipe: Recipe, task: Task, training: bool = False) -> dict[str, Any]:
    """vLLM's version and settings, or nothing for the built-in engine. Settings that cannot work are refused here."""
    if recipe.engine != "vllm" and any(name.startswith("vllm.") for name in recipe.changed()):
        raise UsageError("the vllm settings have no effect on the built-in engine. Add --engine vllm.")
    if not uses_vllm(recipe, task):
        if recipe.engine == "vllm":
            say(f"Labels are scored exactly, which the built-in engine does, so {task.name} does not run on vLLM.")
        return {}
    if training and recipe.vllm.url:
        raise UsageError("a running server cannot follow weights that train. Unset vllm.url, and set vllm.python.")
    if recipe.vllm.url and (recipe.speed.vllm_python or recipe.vllm.args):
        raise UsageError("vllm.python and vllm.args start a server, and vllm.url names one that runs. Give one kind.")
    if recipe.llm.quantize:
        raise UsageError("vLLM holds the weights at full precision, so llm.quantize needs --engine builtin.")
    return identify_vllm(recipe)
