"""Open a model. Its family and architecture come from the checkpoint alone."""

from importlib import import_module

import torch

from eartune.core.errors import EartuneError
from eartune.core.files import StrPath
from eartune.models.device import pick_compute
from eartune.models.families import composed
from eartune.models.families.registry import family_of
from eartune.models.self_check import require_upstream_agreement, why_unpackable
from eartune.models.source import Card, locate
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.schema import Recipe


def load_model(name: StrPath, recipe: Recipe) -> SpeechLM:
    folder = locate(name)
    family = import_module(f"eartune.models.families.{family_of(folder)}")
    model = family.load(folder, pick_compute(recipe.device, recipe.dtype), recipe)
    actual, asked = model.architecture_settings(), recipe.flat()
    for key in ("encoder.window", "connector.kind", "connector.frames_per_token"):
        if asked[key] not in (None, actual.get(key)):
            fixed = f"is {actual[key]} in" if key in actual else "is fixed by"
            raise EartuneError(f"{key} {fixed} this checkpoint, so it cannot be {asked[key]}. Leave it unset.", folder)
    return _ready(model)


def compose_model(encoder: StrPath, llm: StrPath, recipe: Recipe) -> SpeechLM:
    """A new model, whose connector is random."""
    folders = locate(encoder), locate(llm)
    torch.manual_seed(recipe.seed)
    compute = pick_compute(recipe.device, recipe.dtype)
    return _ready(composed.Composed(*folders, composed.Architecture.chosen_by(recipe), compute, Card(), recipe))


def _ready(model: SpeechLM) -> SpeechLM:
    model.to(model.compute.device).requires_grad_(False).eval()
    require_upstream_agreement(model)
    model.unpackable = why_unpackable(model)
    return model
