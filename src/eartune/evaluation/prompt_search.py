"""Rank prompts on dev by successive halving. Each clip is encoded once, and each answer is decoded once."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from eartune.core.errors import EartuneError
from eartune.core.progress import say
from eartune.core.records import Example
from eartune.evaluation.predict import Predictor
from eartune.evaluation.prompt_candidates import Prompt, as_literal, filled
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.encoder_cache import open_cache
from eartune.models.families.languages import language_name
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.asking import request_for, shared_asking
from eartune.recipe.schema import Recipe
from eartune.results.compare import compare_rows
from eartune.results.score import grade, score_rows
from eartune.runs.splits import Splits, in_sample_order
from eartune.tasks.prompt_templates import built_in_prompts
from eartune.tasks.task import Task

FORMAT_VERSION = 1
_FEWEST_ROWS = 8

Rows = list[dict[str, Any]]


class Sweep:
    """`examples` are decoded from the front, so a prompt that drops out has been tried on a prefix of them."""

    def __init__(self, model: SpeechLM, recipe: Recipe, task: Task, examples: Sequence[Example]) -> None:
        self._task, self.examples = task, examples
        self._predictor = Predictor(model, recipe, task, AudioEncoder(model, open_cache(model, recipe)), builtin=True)
        self.rows: dict[Prompt, Rows] = {}

    def best_of(self, incumbent: Prompt, challengers: Sequence[Prompt]) -> Prompt:
        """The best prompt. The incumbent stays to the end and wins ties: only a better score on all rows beats it."""
        running = [incumbent, *challengers]
        for rows, staying in halvings(len(running), len(self.examples)):
            self.decode(running, rows)
            running = [incumbent, *self._ranked(running[1:], rows)[: staying - 1]]
        return self._ranked(running, len(self.examples))[0]

    def decode(self, prompts: Sequence[Prompt], rows: int) -> None:
        """The first prompt's answers are drafts for the others, which mostly only check them, and in full batches."""
        first, *others = prompts
        self._extend([first], rows, ())
        self._extend(others, rows, [row["pred_text"] for row in self.rows[first]])

    def keep_fitting(self, prompts: Sequence[Prompt]) -> None:
        """Leave out the rows that the model cannot take with one of the prompts."""
        unfit = {
            index
            for each in prompts
            for index in self._predictor.unfit([self._with(each, row) for row in self.examples])
        }
        self.examples = [example for index, example in enumerate(self.examples) if index not in unfit]

    def standings(self) -> list[dict[str, Any]]:
        """Those that lasted longest come first. Only scores on the same number of rows can be compared."""
        ranked = [
            prompt
            for count in sorted(set(map(len, self.rows.values())), reverse=True)
            for prompt in self._ranked([each for each, rows in self.rows.items() if len(rows) == count], count)
        ]
        return [
            {"prompt": each.text, "source": each.source, "rows": len(self.rows[each]), "value": self._measure(each)[0]}
            for each in ranked
        ]

    def result(self, default: Prompt, best: Prompt) -> dict[str, Any]:
        change = compare_rows(self._task, self.rows[default], self.rows[best])
        return {
            "format_version": FORMAT_VERSION,
            "prompt": best.text,
            "is_template": best.is_template,
            "metric": change["tuned"]["metric"],
            "dev": {"default": change["baseline"], "chosen": change["tuned"], "verdict": change["verdict"]},
            "candidates": self.standings(),
            "decoded_rows": sum(map(len, self.rows.values())),
        }

    def _extend(self, prompts: Sequence[Prompt], rows: int, drafts: Sequence[str]) -> None:
        work = [(prompt, index) for prompt in prompts for index in range(len(self.rows.setdefault(prompt, [])), rows)]
        examples = [self._with(prompt, self.examples[index]) for prompt, index in work]
        drafted = [drafts[index] for _, index in work] if drafts else ()
        decoded = self._predictor.predict(examples, f"Trying prompts on {rows} rows", drafts=drafted)
        for (prompt, _), row in zip(work, decoded, strict=True):
            self.rows[prompt].append(row)

    def _with(self, prompt: Prompt, example: Example) -> Example:
        own = request_for(example, self._predictor.recipe).prompt
        return replace(example, row=example.row | {"context": filled(prompt, example, own)})

    def _ranked(self, prompts: Sequence[Prompt], rows: int) -> list[Prompt]:
        return sorted(prompts, key=lambda each: self._measure(each, rows)[1])

    def _measure(self, prompt: Prompt, rows: int | None = None) -> tuple[float | None, float]:
        """Its score, and a key that sorts the best first."""
        try:
            metric = grade(self._task, self.rows[prompt][:rows]).metric
        except EartuneError:
            # These rows' references cannot give the metric, whatever the prompt.
            return None, 0
        return (value := metric.value()), -value if metric.higher_is_better else value


def halvings(prompts: int, rows: int) -> list[tuple[int, int]]:
    """For each round: the rows that it scores, and how many prompts go on. The last has two prompts and every row."""
    cuts = max(0, math.ceil(math.log2(prompts)) - 1)
    early = [(max(_FEWEST_ROWS << cut, rows >> (cuts - cut + 1)), -(-prompts >> (cut + 1))) for cut in range(cuts)]
    most = min(rows, max(_FEWEST_ROWS, rows // 2))
    return [(min(size, most), staying) for size, staying in early] + [(rows, 2)]


def rows_decoded(prompts: int, rows: int) -> int:
    total = done = 0
    for size, staying in halvings(prompts, rows):
        total, done, prompts = total + prompts * (size - done), size, staying
    return total


def built_in_candidates(
    default: Prompt, recipe: Recipe, task: Task, examples: Sequence[Example], domain: str | None
) -> list[Prompt]:
    language = shared_asking([request_for(example, recipe) for example in examples]).get("language")
    if default.is_template and domain:
        domain = as_literal(domain)
    texts = built_in_prompts(task, examples, default.text, language and language_name(language), domain)
    return [Prompt(text, "built-in", default.is_template) for text in texts]


def choose_prompt(model: SpeechLM, recipe: Recipe, task: Task, splits: Splits) -> dict[str, Any] | None:
    """The small search that `finetune` makes."""
    default = Prompt(recipe.prompt or "", "default")
    challengers = built_in_candidates(default, recipe, task, splits.train, None)[: recipe.sweep.prompts - 1]
    sweep = Sweep(model, recipe, task, in_sample_order(splits.held_out["dev"], task)[: recipe.sweep.rows])
    # The run names such rows itself, or skips them.
    sweep.keep_fitting([default, *challengers])
    if not sweep.examples:
        return None
    best = sweep.best_of(default, challengers)
    say(f"Of {1 + len(challengers)} prompts, dev chose {best.text!r}.")
    return sweep.result(default, best)


def score_on_test(sweep: Sweep, tried: list[Prompt], chosen: Prompt, task: Task) -> dict[str, Any]:
    sweep.decode(tried, len(sweep.examples))
    oracle = next(each for each in tried if each.text == sweep.standings()[0]["prompt"])
    return {
        name: {"prompt": each.text, "score": score_rows(task, sweep.rows[each])}
        for name, each in (("baseline", chosen), ("default", tried[0]), ("test_oracle", oracle))
    }
