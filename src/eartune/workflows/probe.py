"""Fit a linear classifier on a frozen model, and save it as a model that `eval` takes."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import locate
from eartune.core.errors import UsageError, suggest
from eartune.core.files import StrPath, atomic, listed
from eartune.core.outputs import claim_folder, sole_writer
from eartune.data.blend import parse_weighted
from eartune.recipe.asking import as_inherited, fit_to_training
from eartune.recipe.load import Options, recipe_from_options
from eartune.results.checks import Checks
from eartune.runs.splits import load_splits
from eartune.tasks.registry import TASKS

_FEATURES = ("auto", "pooled", "scores")
# Their features are held in memory.
_MOST_ROWS = 50_000


def probe(
    model: StrPath,
    train: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    dev: StrPath | None = None,
    test: StrPath | None = None,
    features: str = "auto",
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Write the probe into the new folder `out`, and return its scores. Dev chooses the features and the penalty."""
    sources, out = listed(train), Path(out)
    if features not in _FEATURES:
        raise UsageError(f"there are no features named {features!r}. {suggest(features, _FEATURES)}")
    if not sources or any(parse_weighted(str(source))[1] is not None for source in sources):
        raise UsageError("give at least one --train, without a weight: a probe counts every row once.")
    recipe = recipe_from_options(options)
    folder = locate(model)
    info = ModelInfo.load(folder)
    usual = info.task if info.task and TASKS[info.task].scores_labels else "classification"
    recipe, scorer = as_inherited(recipe.with_defaults({"task": usual}), info)
    if not scorer.scores_labels:
        raise UsageError(f"a probe gives one label for each row, so it cannot do {scorer.name}. Use finetune.")

    with sole_writer(out):
        claim_folder(out)
        checks = Checks()
        splits = load_splits(sources, {"dev": dev, "test": test}, scorer, recipe, checks, [folder])
        recipe, scorer = fit_to_training(recipe, scorer, splits.train)
        if len(splits.train) > _MOST_ROWS:
            checks.add("size", "warning", f"The probe is fitted on a sample of {_MOST_ROWS:,} training rows.")

        from eartune.decoding.probe import Kind, probe_encoder
        from eartune.evaluation.probe import ProbeFitter
        from eartune.models.loading import load_model

        frozen = load_model(folder, recipe)
        kinds: list[Kind] = ["scores" if features == "scores" else "pooled"]
        few = len(recipe.labels or ()) <= recipe.decode.max_scored_labels
        if features == "auto" and frozen.processor.follows_prompts and few:
            kinds.append("scores")
        encoder = probe_encoder(frozen)
        fitter = ProbeFitter(frozen, splits, scorer, recipe, encoder, encoder)
        with atomic(out) as scratch:
            fitted, figures = fitter.fit(kinds, _MOST_ROWS, scratch / "predictions")
            fitted.save(scratch, folder)
            splits.lineage().save(scratch)
            asking = {name: getattr(recipe, name) for name in ("target_field", "prompt", "system_prompt", "language")}
            ModelInfo(task=scorer.name, labels=list(fitted.labels), positive=recipe.positive, **asking).save(scratch)
    return {"out": str(out), "task": scorer.name, **figures, "checks": checks}
