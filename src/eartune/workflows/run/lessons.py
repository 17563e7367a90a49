"""Examples as lessons: the prompt, the answer in the right style, and a check that each fits the model."""

from collections.abc import Sequence

from eartune.core.errors import EartuneError
from eartune.core.records import Example
from eartune.data.problems import bad_rows_error, count_of
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.schema import Recipe
from eartune.tasks.task import Task
from eartune.text.style import fold_case
from eartune.training.corpus import Corpus, Lesson
from eartune.workflows.decoding import request_for
from eartune.workflows.run.checks import Checks
from eartune.workflows.run.splits import Splits


class Teacher:
    def __init__(self, model: SpeechLM, splits: Splits, task: Task, recipe: Recipe, fold: bool) -> None:
        self._model, self._splits, self._task, self._recipe, self._fold = model, splits, task, recipe, fold

    def lesson(self, example: Example) -> Lesson:
        request = request_for(example, self._recipe)
        target = self._task.target(example).strip()
        target = fold_case(target, request.language) if self._fold else target
        samples = tuple(self._splits.samples[clip] for clip in example.audio)
        return Lesson(request, target, samples, f"{example.file}, line {example.line}")

    def corpus(self, checks: Checks) -> Corpus:
        splits = self._splits
        if unfit := self._unfit(splits.train):
            if not self._recipe.data.skip_bad:
                file = unfit[0][0].file
                problems = [(example.line, problem) for example, problem in unfit if example.file == file]
                raise bad_rows_error(problems, file, "Correct them, or leave them out with --skip-bad.")
            splits.drop_from_train([example for example, _ in unfit], "is too long for the model")
            checks.add("Length", "warning", f"Skipped {count_of(len(unfit), 'training row')}: {unfit[0][1]}")
        sizes = [len(examples) for examples in splits.train_sets]
        lessons = [self.lesson(example) for example in splits.train]
        return Corpus(self._model, lessons, sizes, splits.weights, self._recipe.augment.speed)

    def can_teach(self, example: Example) -> bool:
        """Held-out rows need only be decodable, so some may be too long, or lack a language."""
        try:
            return not self._unfit([example])
        except EartuneError:
            return False

    def _unfit(self, examples: Sequence[Example]) -> list[tuple[Example, str]]:
        found = []
        for example in examples:
            try:
                problem = self._model.processor.why_unfit(self.lesson(example).tokens(self._model))
            except EartuneError as error:
                raise EartuneError(error.message, example.file, example.line) from None
            if problem:
                found.append((example, problem))
        return found
