"""Open a model. Its family and architecture come from the checkpoint alone."""

import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import cast

import torch

from eartune.checkpoint.adapter_layout import ADAPTER_FILE, ARCHITECTURE_KEYS, is_adapter, read_adapter
from eartune.checkpoint.families.registry import family_of
from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import locate
from eartune.core.errors import EartuneError
from eartune.core.files import StrPath
from eartune.models.adapt.adapter import apply_adapter
from eartune.models.adapt.four_bit import quantize_llm
from eartune.models.device import pick_compute
from eartune.models.families import composed
from eartune.models.layers.linear import prefers_columns, use_projections
from eartune.models.self_check import can_capture, require_upstream_agreement, why_unpackable
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.schema import Recipe


def load_model(name: StrPath, recipe: Recipe) -> SpeechLM:
    folder = locate(name)
    model = _open(folder, recipe)
    actual, asked = model.architecture_settings(), recipe.flat()
    for key in ARCHITECTURE_KEYS:
        if asked[key] not in (None, actual.get(key)):
            fixed = f"is {actual[key]} in" if key in actual else "is fixed by"
            raise EartuneError(f"{key} {fixed} this checkpoint, so it cannot be {asked[key]}. Leave it unset.", folder)
    return _ready(model, recipe)


def compose_model(encoder: StrPath, llm: StrPath, recipe: Recipe) -> SpeechLM:
    """A new model, whose connector is random."""
    return _ready(_join(locate(encoder), locate(llm), recipe), recipe)


def open_bases(bases: Sequence[Path], recipe: Recipe) -> SpeechLM:
    """One speech model, or an encoder and an LLM."""
    started = time.perf_counter()
    model = load_model(bases[0], recipe) if len(bases) == 1 else compose_model(bases[0], bases[1], recipe)
    model.loading_seconds = time.perf_counter() - started
    return model


def _open(folder: Path, recipe: Recipe) -> SpeechLM:
    """The model in host memory."""
    if not is_adapter(folder):
        name = family_of(folder).name
        classes = vars(import_module(f"eartune.models.families.{name}")).values()
        family = next(each for each in classes if isinstance(each, type) and getattr(each, "family", None) == name)
        return cast(type[SpeechLM], family).load(folder, pick_compute(recipe.speed.device, recipe.dtype), recipe)
    adapter = read_adapter(folder)
    first, *rest = (base.find(folder / ADAPTER_FILE) for base in adapter.bases)
    if rest:
        model = _join(first, rest[0], recipe.replace(adapter.architecture))
    else:
        model = _open(first, recipe.with_defaults({"task": ModelInfo.load(folder).task} | adapter.architecture))
    apply_adapter(model, adapter, folder)
    return model


def _join(encoder: Path, llm: Path, recipe: Recipe) -> SpeechLM:
    torch.manual_seed(recipe.seed)
    compute = pick_compute(recipe.speed.device, recipe.dtype)
    return composed.Composed(encoder, llm, composed.Architecture.chosen_by(recipe), compute, ModelInfo())


def _ready(model: SpeechLM, recipe: Recipe) -> SpeechLM:
    if prefers_columns(model.compute.device, model.compute.dtype):
        use_projections(model)
    if recipe.llm.quantize:
        quantize_llm(model)
    model.to(model.compute.device).requires_grad_(False).eval()
    require_upstream_agreement(model)
    model.unpackable = why_unpackable(model)
    model.capturable = recipe.speed.cuda_graphs and can_capture(model)
    return model
