"""New prompts from an LLM that is shown the best so far and their mistakes on dev."""

import re
from collections.abc import Sequence

import numpy as np

from eartune.core.errors import EartuneError
from eartune.core.progress import say
from eartune.data.problems import count_of
from eartune.evaluation.prompt_candidates import Prompt, as_literal
from eartune.evaluation.prompt_search import Sweep
from eartune.recipe.schema import Recipe
from eartune.results import wording
from eartune.results.score import grade
from eartune.synthesis.writer import Writer
from eartune.tasks.task import Task
from eartune.text.normalizers import get_normalizer

_PROPOSALS, _PROMPTS_SHOWN, _MISTAKES_SHOWN = 4, 4, 6
_SHORTEST, _LONGEST, _SHOWN_CHARACTERS = 10, 600, 200
# A shorter reference, such as a label, may well belong in a prompt.
_QUOTED_WORDS = 3
_OPENING = r"(?i)^\W*(\d+[.):]\s\W*)?((new |better )?(instruction|prompt)\W*:\W*)?"


def propose_prompts(
    writer: Writer, rounds: int, sweep: Sweep, best: Prompt, task: Task, recipe: Recipe, warnings: list[str]
) -> Prompt:
    """The best prompt after them. If the LLM fails on the way, what was found until then stands."""
    for number in range(1, rounds + 1):
        try:
            proposed = _propose(writer, sweep, best, task, recipe.labels or (), recipe.seed + number)
        except EartuneError as error:
            warnings.append(f"Proposals stopped in round {number} of {rounds}: {error}")
            break
        say(f"Round {number}: {count_of(len(proposed), 'new prompt')}.")
        best = sweep.best_of(best, proposed)
    return best


def _propose(writer: Writer, sweep: Sweep, best: Prompt, task: Task, labels: Sequence[str], seed: int) -> list[Prompt]:
    graded = grade(task, sweep.rows[best])
    losses = graded.measurement.row_losses
    worst = [index for index in np.argsort(-losses, kind="stable")[:_MISTAKES_SHOWN] if losses[index] > 0]
    mistakes = {task.write(graded.references[index]): graded.outputs[index] for index in worst}
    better = "higher" if graded.metric.higher_is_better else "lower"
    adds = " It is added to each row's own question, which is shown as {context}." if best.is_template else ""
    request = [
        f"A speech model gets a recording and an instruction. Its task is {task.name}. These instructions were tried, "
        f"with their {wording.metric_name(graded.metric.name)} ({better} is better):",
        *(
            f"{wording.figure(each['value'], graded.metric.name)}: {each['prompt']}"
            for each in sweep.standings()[:_PROMPTS_SHOWN]
        ),
        "These are the best one's worst mistakes:",
        *(f"Expected: {right[:_SHOWN_CHARACTERS]}\nGot: {got[:_SHOWN_CHARACTERS]}" for right, got in mistakes.items()),
        f"Write one better instruction.{adds} It may name the language, the script, the subject and the form of the "
        "answer. Do not quote the expected answers. Reply with the instruction alone, on one line.",
    ]
    replies = writer.write(["\n\n".join(request)] * _PROPOSALS, seed=seed, max_tokens=160)
    texts = [
        text for text in map(_instruction, replies) if text and not _quotes(text, [] if labels else list(mistakes))
    ]
    proposed = dict.fromkeys(_complete(text, labels, best.is_template) for text in texts)
    tried = {prompt.text for prompt in sweep.rows}
    return [Prompt(text, "proposed", best.is_template) for text in proposed if text not in tried]


def _instruction(reply: str) -> str | None:
    """The first line that is not an introduction, without its bullet, its title or its quotes."""
    for line in reply.splitlines():
        text = re.sub(_OPENING, "", line.replace("{context}", "")).strip("\"'“”`* ")
        if _SHORTEST <= len(text) <= _LONGEST and not text.endswith(":"):
            return text
    return None


def _quotes(text: str, references: Sequence[str]) -> bool:
    """A prompt that holds a dev answer wins on dev and nowhere else."""
    normalize = get_normalizer()
    return any(len(said.split()) >= _QUOTED_WORDS and said in normalize(text) for said in map(normalize, references))


def _complete(text: str, labels: Sequence[str], for_each_row: bool) -> str:
    if for_each_row:
        return f"{{context}} {as_literal(text)}"
    listed = all(label.casefold() in text.casefold() for label in labels)
    return text if listed else f"{text} The labels are: {', '.join(labels)}."
