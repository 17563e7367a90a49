"""Samples to tensors. This runs in worker threads, just ahead of the step that needs it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eartune.audio.decode import load_audio
from eartune.data.blend import seeded
from eartune.models.audio_encoder import AudioEncoder, EncoderInput
from eartune.models.pack import Pack, build_pack
from eartune.models.speech_lm import SpeechLM
from eartune.models.token_row import TokenRow
from eartune.recipe.resolved import Resolved
from eartune.training.augment import augment, feature_seeds
from eartune.training.examples import Sample, TrainExample
from eartune.training.windows import render


class Teacher(NamedTuple):
    """For each position: the base's likeliest tokens, their probabilities, and that of all the rest."""

    tokens: Tensor
    probabilities: Tensor
    rest: Tensor


@dataclass(frozen=True)
class Batch:
    """Labelled rows, or rows of the anchor with their `teacher`. `pack` is None for a model that cannot be packed.

    `supervised` holds the positions that predict `labels`.
    """

    teacher: Teacher | None
    rows: list[TokenRow]
    fetched: list[EncoderInput]
    pack: Pack | None
    supervised: Tensor
    labels: Tensor
    # For the noise on each clip's features.
    seeds: Sequence[int]


def make_batch(
    model: SpeechLM, rows: list[TokenRow], fetched: list[EncoderInput], teacher: Teacher | None = None
) -> Batch:
    device = model.compute.device
    pack = None if model.unpackable else build_pack(rows, model.shares_prefix, device)
    width = max(len(row.inputs) for row in rows)
    places = pack.places if pack else [index * width + np.arange(len(row.inputs)) for index, row in enumerate(rows)]
    supervised = np.concatenate([place[len(row.prompt) - 1 :] for row, place in zip(rows, places, strict=True)])
    labels = [token for row in rows for token in row.target]
    tensors = torch.as_tensor(supervised, device=device), torch.tensor(labels, device=device)
    return Batch(teacher, rows, fetched, pack, *tensors, seeds=range(len(fetched)))


def load_batch(
    model: SpeechLM,
    examples: Sequence[TrainExample],
    samples: Sequence[Sample],
    encoder: AudioEncoder,
    recipe: Resolved,
) -> Batch:
    settings, rows, fetched, seeds = recipe.augment, [], [], []
    for sample in samples:
        example = examples[sample.example]
        rng = seeded(recipe.seed, 3, sample.epoch, sample.example)
        clips = 1 if sample.window else len(example.request.audio)
        seeds += feature_seeds(recipe.seed, sample.epoch, sample.example, clips)
        if sample.window:
            row, wave = render(model.processor, examples, sample, rng)
            rows.append(row)
            fetched.append(EncoderInput(augment(wave, 1, settings, rng)))
            continue
        rows.append(example.tokens(model, sample.speed))
        if sample.speed != 1 or settings.noise or settings.specaugment:
            fetched += [
                EncoderInput(augment(load_audio(clip), sample.speed, settings, rng)) for clip in example.request.audio
            ]
        else:
            fetched += [encoder.fetch(clip) for clip in example.request.audio]
    return replace(make_batch(model, rows, fetched), seeds=seeds)
