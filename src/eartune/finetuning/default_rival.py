"""Whether a composed model's own Whisper can do the run's task, and so is the model to beat. Needs no torch."""

import re
from collections.abc import Sequence
from pathlib import Path

from eartune.checkpoint.source import read_config
from eartune.core.records import Example
from eartune.recipe.schema import Recipe
from eartune.tasks.task import Task
from eartune.text.spoken_words import is_english

# Common in English and rare in other languages. They make up about a seventh of English speech.
_ENGLISH_WORDS = {"the", "and", "you", "your", "that", "this", "with", "it", "what", "are", "not", "have", "please"}
_ENGLISH_SHARE = 0.03


def can_be_rival(encoder: Path, recipe: Recipe, task: Task, examples: Sequence[Example]) -> bool:
    """A Whisper that was never made for the job would be beaten for nothing."""
    config, generation = read_config(encoder / "config.json"), encoder / "generation_config.json"
    if not task.running_text or config.get("architectures") == ["WhisperEncoder"] or not generation.is_file():
        return False
    multilingual = read_config(generation).get("is_multilingual", True)
    if task.transcribes:
        return multilingual or all(is_english(example.language or recipe.language or None) for example in examples)
    # Turbo and Distil-Whisper have shallow decoders, which were not trained to translate.
    translates = multilingual and config.get("decoder_layers") == config.get("encoder_layers")
    return translates and _goes_into_english(task, examples)


def _goes_into_english(task: Task, examples: Sequence[Example]) -> bool:
    if named := {str(language) for example in examples if (language := example.row.get("target_lang"))}:
        return all(map(is_english, named))
    words = [word for example in examples for word in re.findall(r"\w+", task.target(example).lower())]
    return sum(word in _ENGLISH_WORDS for word in words) > _ENGLISH_SHARE * len(words)
