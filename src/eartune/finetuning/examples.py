"""Rows as training examples: the prompt, the answer in the right style, and a check that each fits the model."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, zip_longest

from eartune.core.errors import EartuneError, UsageError, located
from eartune.core.fingerprint import fingerprint
from eartune.core.progress import say
from eartune.core.records import Example
from eartune.data.blend import seeded
from eartune.data.problems import bad_rows_error, count_of
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.asking import request_for
from eartune.recipe.schema import Recipe
from eartune.results.checks import Checks
from eartune.runs.splits import Splits
from eartune.tasks.task import Task
from eartune.text.style import fold_case
from eartune.training.examples import TrainExample, TrainSet

_SAMPLED_ROWS, _CHECKED_ROWS = 2000, 32


class ExampleBuilder:
    def __init__(self, model: SpeechLM, splits: Splits, task: Task, recipe: Recipe, fold: bool) -> None:
        self._model, self._splits, self._task, self._recipe, self._fold = model, splits, task, recipe, fold

    def build(self, row: Example) -> TrainExample:
        request = self._model.processor.with_stand_in(request_for(row, self._recipe), self._recipe.language)
        target = self._task.target(row).strip()
        target = fold_case(target, request.language) if self._fold else target
        samples = tuple(self._splits.samples[clip] for clip in row.audio)
        return TrainExample(request, target, samples, f"{row.file}, line {row.line}")

    def train_set(self, checks: Checks) -> TrainSet:
        self._note_phrasings()
        train, train_set = self._splits.train, self._measure()
        # The set gives no cost to an example that does not fit.
        costless = (train_set.costs[:, 0] == 0).nonzero()[0].tolist()
        unfit = [(train[at], self._why_unfit(train_set.examples[at])) for at in costless]
        if not unfit:
            return train_set
        if not self._recipe.data.skip_bad:
            file = unfit[0][0].file
            problems = [(row.line, str(problem)) for row, problem in unfit if row.file == file]
            raise bad_rows_error(problems, file, "Correct them, or leave them out with --skip-bad.")
        self._splits.drop_from_train([row for row, _ in unfit], "is too long for the model")
        checks.add("length", "warning", f"Skipped {count_of(len(unfit), 'training row')}: {unfit[0][1]}")
        return self._measure()

    def fits(self, row: Example) -> bool:
        """Held-out rows need only be decodable, so some may be too long, or lack a language."""
        try:
            return not self._why_unfit(self.build(row))
        except EartuneError:
            return False

    def for_checks(self, train_set: TrainSet) -> list[TrainExample]:
        """A sample from across dev, or from train if no dev row fits the model whole."""
        dev = self._splits.held_out.get("dev", [])
        shuffled = (dev[index] for index in seeded(0).permutation(len(dev))[:_SAMPLED_ROWS])
        examples = [self.build(row) for row in shuffled if self.fits(row)]
        return list(islice(_varied(examples or train_set.examples), _CHECKED_ROWS))

    def _measure(self) -> TrainSet:
        splits = self._splits
        examples = [self._rephrased(self.build(row), row) for row in splits.train]
        sizes = [len(rows) for rows in splits.train_sets]
        try:
            return TrainSet(self._model, examples, sizes, splits.weights, self._recipe.augment.speed)
        except EartuneError:
            # Once more, a row at a time, to name the one at fault.
            for built in examples:
                self._why_unfit(built)
            raise

    def _why_unfit(self, built: TrainExample) -> str | None:
        with located(built.place):
            return self._model.processor.why_unfit(built.tokens(self._model))

    def _rephrased(self, built: TrainExample, row: Example) -> TrainExample:
        """A row with no prompt of its own gets the run's prompt or one of its phrasings, each as often."""
        if row.prompt is not None or not self._recipe.train.phrasings:
            return built
        prompts = (built.request.prompt, *self._recipe.train.phrasings)
        chosen = prompts[int(fingerprint(self._recipe.seed, row.id), 16) % len(prompts)]
        return replace(built, request=replace(built.request, prompt=chosen))

    def _note_phrasings(self) -> None:
        if not (phrasings := self._recipe.train.phrasings):
            return
        if not self._model.processor.follows_prompts:
            raise UsageError("this model does not read prompts, so it cannot learn phrasings. Leave out --phrasing.")
        if not (rows := sum(row.prompt is None for row in self._splits.train)):
            raise UsageError("every training row has its own prompt, which is never replaced. Leave out --phrasing.")
        others = count_of(len(phrasings), "other phrasing")
        say(f"{count_of(rows, 'training row')} will draw from the prompt and {others}.")


def _varied(examples: Iterable[TrainExample]) -> Iterator[TrainExample]:
    """One example of each answer in turn, so that any sample from the front has answers that differ."""
    by_answer: dict[str, list[TrainExample]] = {}
    for example in examples:
        by_answer.setdefault(example.target, []).append(example)
    return (example for turn in zip_longest(*by_answer.values()) for example in turn if example)
