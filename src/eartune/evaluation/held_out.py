"""Decodes a run's held-out sets, each at most once for each model."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from eartune.core.records import Example
from eartune.data.problems import bad_rows_error, count_of
from eartune.evaluation.engine import uses_vllm
from eartune.evaluation.predict import Predictor
from eartune.results.checks import Checks
from eartune.results.compare import compare_rows
from eartune.results.report import Split
from eartune.results.types import Comparison
from eartune.runs.run import Run
from eartune.runs.splits import Splits, task_of
from eartune.tasks.task import Task


def for_guard(predictor: Predictor, guard: Sequence[Example], swept: bool) -> Predictor:
    """How a run's model is asked about its guard. `swept` says that a prompt search chose the run's prompt."""
    recipe, task = predictor.recipe, task_of("guard", predictor.task)
    # The run's language is not the guard's, and a prompt that a search chose may name it.
    prompt = recipe.prompt if predictor.task.transcribes and not swept else task.default_prompt(guard)
    recipe = recipe.replace({"prompt": prompt, "language": None, "labels": None})
    # A run that only scores labels needs no vLLM, so neither does its guard.
    builtin = predictor.builtin or not uses_vllm(recipe, predictor.task)
    stand_in = predictor.recipe.language
    return replace(predictor, recipe=recipe, task=task, builtin=builtin, stand_in=stand_in).with_room_for(guard)


class HeldOut:
    def __init__(self, splits: Splits, task: Task, swept: bool) -> None:
        self._splits, self._task, self._swept = splits, task, swept
        self.rows: dict[tuple[Split, str], list[dict[str, Any]]] = {}
        self._drafts: dict[Split, list[str]] = {}
        # What each decoding took, by split and name.
        self.seconds: dict[tuple[Split, str], float] = {}

    @property
    def guards_export(self) -> bool:
        """Whether a guard is asked as the export will be. After a prompt search, the export has another prompt."""
        return "guard" in self._splits.held_out and not self._swept

    def require_fit(self, predictor: Predictor, checks: Checks) -> None:
        """Find the rows that the model cannot take before any work is done, and not in the middle of it."""
        for split, examples in self._splits.held_out.items():
            if not (unfit := self._for(split, predictor).unfit(examples)):
                continue
            if not predictor.recipe.data.skip_bad or len(unfit) == len(examples):
                problems = [(examples[index].line, problem) for index, problem in unfit.items()]
                fix = "Correct them, or leave them out with --skip-bad."
                raise bad_rows_error(problems, examples[min(unfit)].file, fix)
            checks.add(
                "length", "warning", f"Skipped {count_of(len(unfit), f'{split} row')} that the model cannot take."
            )
            examples[:] = [example for index, example in enumerate(examples) if index not in unfit]

    def decode(self, run: Run, predictor: Predictor, split: Split, name: str) -> list[dict[str, Any]]:
        """`name` says which weights the model holds now, such as "baseline" or "step-120"."""
        examples, store, started = self._splits.held_out[split], run.prediction_store(split, name), time.perf_counter()
        rows = self._for(split, predictor).predict(
            examples, f"Decoding {split} ({name})", store, self._drafts.get(split, ())
        )
        # One checkpoint's answers are the next one's drafts. An untrained connector's are nothing like them.
        if not (name == "baseline" and predictor.model.untrained):
            self._drafts[split] = [row["pred_text"] for row in rows]
        self.rows[split, name], self.seconds[split, name] = rows, time.perf_counter() - started
        return rows

    def compare(self, split: Split, name: str) -> Comparison:
        return compare_rows(task_of(split, self._task), self.rows[split, "baseline"], self.rows[split, name])

    def _for(self, split: Split, predictor: Predictor) -> Predictor:
        return for_guard(predictor, self._splits.held_out[split], self._swept) if split == "guard" else predictor
