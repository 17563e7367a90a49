"""What `eval`, `transcribe` and `finetune` share when they decode."""

from collections.abc import Iterable, Sequence
from importlib.metadata import version
from typing import TYPE_CHECKING

from eartune.core.fingerprint import audio_fingerprint, fingerprint
from eartune.core.records import Example, Request
from eartune.models.source import Card
from eartune.recipe.schema import Recipe
from eartune.tasks.registry import get_task
from eartune.tasks.requests import make_request
from eartune.tasks.task import Task

if TYPE_CHECKING:
    from eartune.engines.builtin import BuiltinEngine
    from eartune.models.hearing import Hearing
    from eartune.models.speech_lm import SpeechLM

# Enough for fast speech in a script that takes several tokens for each letter.
UNTRAINED_TOKENS_PER_SECOND = 25.0
# A model copes with clips somewhat longer than any that it has heard.
_BEYOND_TRAINING, _SHORTEST_PIECE_SECONDS = 1.25, 3.0


def as_trained(recipe: Recipe, card: Card) -> tuple[Recipe, Task]:
    """Unless told otherwise, use a model for the task, and with the prompt, that it was trained on."""
    recipe = recipe.with_defaults({"task": card.task or "asr", "language": card.language})
    if recipe.task == card.task:
        trained = {"target_field": card.target_field, "prompt": card.prompt, "system_prompt": card.system_prompt}
        recipe = recipe.with_defaults(trained | {"decode.tokens_per_second": card.tokens_per_second})
    return recipe, get_task(str(recipe.task), target_field=recipe.target_field, normalizer=recipe.normalizer)


def request_for(example: Example, recipe: Recipe) -> Request:
    return make_request(example, recipe.prompt or "", recipe.language, recipe.system_prompt)


def shared_asking(rows: Sequence[Example | Request]) -> dict[str, str | None]:
    """The prompts and the language that all rows agree on. Rows and clips that come without them get these."""
    values = {name: {getattr(row, name) for row in rows} for name in ("prompt", "system_prompt", "language")}
    return {name: found.pop() for name, found in values.items() if len(found) == 1}


def make_engine(model: "SpeechLM", recipe: Recipe, task: Task, hearing: "Hearing | None" = None) -> "BuiltinEngine":
    from eartune.engines.builtin import BuiltinEngine
    from eartune.engines.jobs import Limits

    longest = model.processor.window_seconds
    if model.card.longest_seconds:
        longest = min(longest, max(_SHORTEST_PIECE_SECONDS, round(_BEYOND_TRAINING * model.card.longest_seconds, 2)))
    # Transcripts of pieces can be joined. Labels and answers cannot, so those tasks hear a clip whole.
    split = longest if task.name in ("asr", "translation") else None
    limits = Limits(recipe.decode.tokens_per_second or UNTRAINED_TOKENS_PER_SECOND, split)
    return BuiltinEngine(model, limits, recipe.decode.rows, hearing)


def data_fingerprint(examples: Iterable[Example]) -> str:
    """It follows the rows and the audio's content, so data may move to another folder."""
    digests = [
        fingerprint(example.id, {**example.row, "audio_filepath": list(map(audio_fingerprint, example.audio))})
        for example in examples
    ]
    return fingerprint(digests)


def eartune_version() -> str:
    return version("eartune")
