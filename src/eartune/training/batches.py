"""Samples to tensors. This runs in worker threads, just ahead of the step that needs it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from eartune.audio.decode import load_audio
from eartune.data.blend import seeded
from eartune.models.audio_encoder import AudioEncoder, EncoderInput
from eartune.models.pack import Pack, build_pack
from eartune.models.processor import TokenRow
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.resolved import Resolved
from eartune.training.augment import augment, feature_seeds
from eartune.training.examples import LABELLED, TrainExample
from eartune.training.schedule import Sample


@dataclass(frozen=True)
class Batch:
    """Rows of one source. `pack` is None for a model that cannot be packed.

    `supervised` holds the positions that predict `labels`.
    """

    source: str
    rows: list[TokenRow]
    fetched: list[EncoderInput]
    pack: Pack | None
    supervised: Tensor
    labels: Tensor
    # For the noise on each clip's features.
    seeds: Sequence[int]


def make_batch(model: SpeechLM, rows: list[TokenRow], fetched: list[EncoderInput], source: str = LABELLED) -> Batch:
    device = model.compute.device
    pack = None if model.unpackable else build_pack(rows, model.shares_prefix, device)
    width = max(len(row.inputs) for row in rows)
    places = pack.places if pack else [index * width + np.arange(len(row.inputs)) for index, row in enumerate(rows)]
    supervised = np.concatenate([place[len(row.prompt) - 1 :] for row, place in zip(rows, places, strict=True)])
    labels = [token for row in rows for token in row.target]
    tensors = torch.as_tensor(supervised, device=device), torch.tensor(labels, device=device)
    return Batch(source, rows, fetched, pack, *tensors, seeds=range(len(fetched)))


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
        rows.append(example.tokens(model, sample.speed))
        seeds += feature_seeds(recipe.seed, sample.epoch, sample.example, len(example.request.audio))
        if sample.speed != 1 or settings.noise or settings.specaugment:
            rng = seeded(recipe.seed, 3, sample.epoch, sample.example)
            fetched += [
                EncoderInput(augment(load_audio(clip), sample.speed, settings, rng)) for clip in example.request.audio
            ]
        else:
            fetched += [encoder.fetch(clip) for clip in example.request.audio]
    return replace(make_batch(model, rows, fetched, examples[samples[0].example].source), seeds=seeds)
