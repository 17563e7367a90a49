"""A linear classifier on what a frozen model computes, and the folder that it is kept in."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor

from eartune.audio.decode import count_samples
from eartune.checkpoint.base_ref import BaseRef
from eartune.core.errors import EartuneError
from eartune.core.files import write_json
from eartune.core.records import SAMPLE_RATE, Request
from eartune.core.stored import FORMAT_VERSIONS, read_stored
from eartune.decoding.label_scorer import LabelScorer, Scored
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.loading import load_model
from eartune.models.speech_lm import SpeechLM
from eartune.models.strict import read_tensors
from eartune.models.tensor_file import save_tensors
from eartune.recipe.schema import Recipe

PROBE_FILE, _WEIGHTS_FILE = "eartune_probe.json", "probe.safetensors"

Kind = Literal["pooled", "scores"]


class Features:
    """`pooled` is the mean and spread of the encoder's frames. `scores` is each label's log-probability."""

    def __init__(self, model: SpeechLM, labels: Sequence[str]) -> None:
        self.model, self.scorer = model, LabelScorer(model, labels)

    def of(self, kind: Kind, requests: Sequence[Request], clips: Sequence[Sequence[Tensor]]) -> Tensor:
        if kind == "scores":
            scores = torch.stack([torch.from_numpy(each.log_probs) for each in self.scorer.score(requests, clips)])
            # Among the labels alone: how likely the model is to answer with any of them says nothing of which.
            return scores.log_softmax(-1).float()
        return torch.stack(list(map(self._pool, requests, clips))).cpu()

    def _pool(self, request: Request, clips: Sequence[Tensor]) -> Tensor:
        # Padding would drown a short clip's mean.
        unpadded = map(self.model.without_padding, clips, map(count_samples, request.audio))
        frames = torch.cat(list(unpadded)).flatten(1).float()
        return torch.cat([frames.mean(0), frames.std(0, correction=0)])


@dataclass
class Probe:
    features: Features
    kind: Kind
    weight: Tensor
    bias: Tensor

    def __post_init__(self) -> None:
        self.labels = self.features.scorer.labels

    def log_probs(self, features: Tensor) -> Tensor:
        return (features.double() @ self.weight + self.bias).log_softmax(-1)

    def why_unable(self, request: Request) -> str | None:
        if self.kind == "scores" and (reason := self.features.scorer.why_unable(request)):
            raise EartuneError(f"this probe reads label scores, and there are none. {reason}")
        return None

    def score(self, requests: Sequence[Request], clips: Sequence[Sequence[Tensor]]) -> list[Scored]:
        log_probs = self.log_probs(self.features.of(self.kind, requests, clips)).numpy()
        return [Scored(row, self.labels[row.argmax()]) for row in log_probs]

    def save(self, folder: Path, base: Path) -> None:
        described = {"base": BaseRef.of(base), "architecture": self.features.model.architecture_settings()}
        described |= {"features": self.kind, "labels": self.labels}
        write_json(folder / PROBE_FILE, {"format_version": FORMAT_VERSIONS["probe"], **described})
        save_tensors({"weight": self.weight, "bias": self.bias}, folder / _WEIGHTS_FILE)


def is_probe(folder: Path) -> bool:
    return (folder / PROBE_FILE).is_file()


def load_probe(folder: Path, recipe: Recipe) -> Probe:
    file = folder / PROBE_FILE
    stored = read_stored(file, "probe")
    try:
        base, kind, labels = BaseRef(**stored["base"]), stored["features"], stored["labels"]
        recipe = recipe.with_defaults(stored["architecture"])
        weight, bias = (read_tensors(folder / _WEIGHTS_FILE)[name] for name in ("weight", "bias"))
    except (KeyError, TypeError) as error:
        raise EartuneError(f"a field is missing or malformed ({error}). Fit the probe again.", file) from None
    if len(labels) != len(bias):
        raise EartuneError(f"it names {len(labels)} labels, and its weights have {len(bias)}. Fit it again.", file)
    return Probe(Features(load_model(base.find(file), recipe), labels), kind, weight, bias)


def probe_encoder(model: SpeechLM) -> AudioEncoder:
    """Through the window that the model trains with, which for Whisper is several times cheaper.

    That window's memory of padding is taken from silence, so that it is the same wherever the probe is loaded.
    """
    with model.compute.autocast():
        model.update_padding_memory([torch.zeros(SAMPLE_RATE, device=model.compute.device)], step=0)
    return AudioEncoder(model, training=True)
