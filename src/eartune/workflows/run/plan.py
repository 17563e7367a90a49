"""What a run will need and leave behind: its length cap, its model's card, its disk, and the printed plan."""

import math
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np

from eartune.engines.jobs import SPARE_TOKENS
from eartune.models.adapt import trainable
from eartune.models.source import Card, model_files
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.schema import Recipe
from eartune.training.corpus import Corpus
from eartune.training.rehearsal import Rehearsal
from eartune.training.schedule import Schedule
from eartune.workflows.decoding import shared_asking

_LEAST_TOKENS_PER_SECOND = 10


def length_cap(model: SpeechLM, corpus: Corpus) -> float:
    """Tokens a second, well above what the training answers need, so that only a loop reaches the cap."""
    usual = np.percentile(corpus.target_lengths / corpus.seconds, 95)
    densest = np.max((corpus.target_lengths - SPARE_TOKENS) / corpus.seconds)
    return max(_LEAST_TOKENS_PER_SECOND, model.card.tokens_per_second or 0, math.ceil(1.5 * max(usual, densest)))


def trained_card(model: SpeechLM, corpus: Corpus, recipe: Recipe, derived_prompt: str) -> Card:
    asking = {"prompt": recipe.prompt} | shared_asking([lesson.request for lesson in corpus.lessons])
    card = Card(
        task=recipe.task,
        target_field=recipe.target_field,
        prompt=asking["prompt"],
        system_prompt=asking.get("system_prompt"),
        prompt_was_derived=asking["prompt"] == derived_prompt,
        language=asking.get("language"),
        tokens_per_second=recipe.decode.tokens_per_second,
    )
    # A published model has heard clips as long as its window. A composed one has heard only what we gave it.
    if model.untrained or model.card.longest_seconds:
        return replace(card, longest_seconds=max(model.card.longest_seconds or 0, float(corpus.seconds.max())))
    return card


def disk_bytes(model: SpeechLM, recipe: Recipe) -> int:
    trained = sum(parameter.nbytes for parameter in trainable(model).values())
    base = sum(file.stat().st_size for source in model.sources for file in model_files(source))
    in_memory = sum(parameter.nbytes for parameter in model.parameters())
    # The candidates, the export, and a state with two moments that exists twice while it is replaced.
    return ((recipe.train.evaluations or 1) + 6) * trained + max(base, in_memory)


def describe_plan(
    model: SpeechLM, parts: dict[str, Any], corpus: Corpus, schedule: Schedule, recipe: Recipe, rehearsal: Rehearsal
) -> str:
    seconds = schedule.tokens * rehearsal.seconds_per_token
    if aligned := recipe.connector.align_epochs:
        # The connector's three passes, against the LLM's two.
        share = 1.5 * parts["connector"]["parameters"] / parts["llm"]["parameters"]
        seconds += aligned * corpus.costs[:, 0].sum() * share * rehearsal.seconds_per_token
    augmented = recipe.augment.noise or recipe.augment.specaugment or recipe.augment.speed
    audio = float(corpus.seconds.sum())
    cached = 0 if augmented else min(1, recipe.cache.gigabytes * 1e9 / max(1, rehearsal.cache_bytes_per_second * audio))
    seconds += rehearsal.encoder_seconds_per_second * (cached * audio + (1 - cached) * schedule.audio_seconds)
    trains = [
        f"{name} ({part['mode']}, {part['trained'] / 1e6:.1f}M)" for name, part in parts.items() if part["trained"]
    ]
    batching = "padded batches" if model.unpackable else "packs"
    return "\n".join(
        [
            "Plan",
            f"  data     {len(corpus.lessons):,} rows, {corpus.seconds.sum() / 3600:.2f} hours",
            f"  trains   {', '.join(trains)}",
            f"  steps    {len(schedule):,} in {recipe.train.epochs} epochs, "
            f"{recipe.train.tokens_per_step:,} tokens each, "
            f"in {batching} of up to {rehearsal.tokens_per_pack:,}",
            f"  device   {model.compute.name}, {model.compute.precision}",
            f"  time     about {timedelta(seconds=round(seconds))} of training, and then the decoding",
            f"  memory   about {rehearsal.peak_bytes / 1e9:.1f} GB; disk {disk_bytes(model, recipe) / 1e9:.1f} GB",
        ]
    )
