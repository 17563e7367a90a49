"""A prompt in a sweep: fixed text, or a template that each row fills."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from eartune.core.errors import EartuneError
from eartune.core.files import StrPath
from eartune.core.records import Example
from eartune.data.formats.lines import read_lines
from eartune.data.templates import fill, slots
from eartune.recipe.schema import Recipe
from eartune.tasks.task import Task

_MOST_PROMPTS, _MOST_CHARACTERS = 200, 10_000


class Prompt(NamedTuple):
    """In a template, `{field}` is the row's value, and `{context}` is the prompt that the row would have had."""

    text: str
    source: str
    is_template: bool = False


def typed_prompt(text: str, labels: Sequence[str] | None) -> Prompt:
    """A user's prompt. `{labels}` is the same for every row, so it is filled now."""
    text = text.replace("{labels}", as_literal(", ".join(labels))) if labels else text
    return Prompt(text, "yours", is_template=True) if slots(text) else Prompt(fill(text, {}), "yours")


def filled(prompt: Prompt, example: Example, own_prompt: str) -> str:
    try:
        return fill(prompt.text, example.row | {"context": own_prompt}) if prompt.is_template else prompt.text
    except EartuneError as error:
        raise EartuneError(f"for the prompt {prompt.text!r:.80}, {error.message}", example.file, example.line) from None


def as_literal(text: str) -> str:
    """For putting into a template."""
    return text.replace("{", "{{").replace("}", "}}")


def read_candidates(given: StrPath | Sequence[str], default: Prompt, recipe: Recipe, task: Task) -> list[Prompt]:
    file = None if isinstance(given, list | tuple) else str(given)
    found: list[Prompt] = []
    for line, text in enumerate(read_lines(file) if file else given, 1):  # type: ignore[arg-type]
        # Text from a web page has no-break spaces, which are other tokens to a model.
        if not (text := text.replace("\xa0", " ").strip()):
            continue
        if re.search(r"[\x00-\x08\x0e-\x1f]", text):
            raise EartuneError("this prompt has a control character. Save the file as plain UTF-8 text.", file, line)
        if len(text) > _MOST_CHARACTERS or len(found) == _MOST_PROMPTS:
            limits = f"at most {_MOST_PROMPTS} prompts of {_MOST_CHARACTERS:,} characters, one on each line"
            raise EartuneError(f"a sweep takes {limits}. Check --candidates.", file, line)
        found.append(each := typed_prompt(text, recipe.labels))
        if f"{{{task.target_field}}}" in each.text:
            raise EartuneError(f"{{{task.target_field}}} would put the answer in the prompt. Remove it.", file, line)
        if default.is_template and not each.is_template:
            cause = "the rows have prompts of their own, which this one would replace."
            raise EartuneError(f"{cause} Write {{context}} where a row's prompt goes.", file, line)
    if not found:
        raise EartuneError("there is no prompt here. Write one on each line.", file)
    return found
