"""The main job: from labelled recordings to a better model and the proof."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import StrPath, read_json, write_json
from eartune.core.fingerprint import fingerprint
from eartune.core.progress import say
from eartune.models.adapter_layout import is_adapter
from eartune.models.families.registry import family_of
from eartune.models.pins import Pin
from eartune.models.source import Card, locate, model_fingerprint
from eartune.recipe.load import load_recipe, save_recipe
from eartune.recipe.schema import Recipe
from eartune.results.report import FORMAT_VERSION, write_html
from eartune.tasks.task import Task
from eartune.workflows.decoding import as_trained, data_fingerprint, eartune_version, shared_asking
from eartune.workflows.run import folder
from eartune.workflows.run.checks import Checks
from eartune.workflows.run.splits import Splits, load_splits


def finetune(
    *,
    train: StrPath | Sequence[StrPath],
    out: StrPath,
    model: StrPath | None = None,
    encoder: StrPath | None = None,
    llm: StrPath | None = None,
    dev: StrPath | None = None,
    test: StrPath | None = None,
    guard: StrPath | None = None,
    rival: StrPath | None = None,
    task: str | None = None,
    target_field: str | None = None,
    prompt: str | None = None,
    language: str | None = None,
    normalizer: str | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    columns: Mapping[str, str] | None = None,
    skip_bad: bool = False,
    recipe: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    prepared: Path | None = None,
) -> dict[str, Any]:
    """Train, prove and export into the folder `out`, and return the report. The same call again resumes.

    If no checkpoint deserves to be exported, the report's `verdict.exported` is false and there is no model.
    `prepared` is a folder inside `out` that the caller has filled, and that does not count as somebody else's.
    """
    started, run = time.perf_counter(), Path(out)
    if not (model and not encoder and not llm) and not (encoder and llm and not model):
        raise UsageError("give either --model, or both --encoder and --llm.")
    sources = [train] if isinstance(train, str | os.PathLike) else list(train)
    if not sources:
        raise UsageError("give at least one --train.")
    options = {"task": task, "target_field": target_field, "prompt": prompt, "language": language, "seed": seed}
    options |= {"normalizer": normalizer}
    sections = {"train.epochs": epochs, "data.columns": columns or None, "data.skip_bad": skip_bad or None}
    asked = load_recipe(recipe, options, sections, settings)

    with folder.hold(run, prepared):
        names = [str(name) for name in (model, encoder, llm) if name]
        bases, rivals = [locate(name) for name in names], [locate(rival)] if rival else []
        for checkpoint in (bases if model else []) + rivals:
            if not is_adapter(checkpoint):
                family_of(checkpoint)
        card = Card.load(bases[0]) if model else Card()
        # The new data decides the language, the length cap, and a prompt that was made from the old data's labels.
        inherited = None if card.prompt_was_derived else card.prompt
        asked, scorer = as_trained(asked, replace(card, prompt=inherited, language=None, tokens_per_second=None))
        checks = Checks()
        splits = load_splits(sources, {"dev": dev, "test": test, "guard": guard}, scorer, asked, checks)
        defaults = {"prompt": scorer.default_prompt(splits.train), "target_field": scorer.target_field}
        asked = asked.with_defaults(shared_asking(splits.train)).with_defaults(defaults)
        inputs = {
            "eartune version": eartune_version(),
            "base weights": model_fingerprint(*bases),
            "rival": model_fingerprint(*rivals),
            "train data": fingerprint(list(map(data_fingerprint, splits.train_sets)), splits.weights),
            **{f"{split} data": data_fingerprint(examples) for split, examples in splits.held_out.items()},
            **asked.flat(),
        }
        if folder.was_started(run, inputs) and (run / "report.json").is_file():
            return _finished_report(run)

        sections = _train_and_prove(run, inputs, bases, rival, splits, scorer, asked, checks)
        stamp = {"format_version": FORMAT_VERSION, "eartune": eartune_version(), "fingerprint": fingerprint(inputs)}
        report: dict[str, Any] = {**stamp, "task": scorer.name, **sections}
        report["model"]["base"] = " + ".join(names)
        _add_total_time(report["timing"], time.perf_counter() - started, asked.price_per_hour)
        write_html(run, report)
        # Last, because it marks the run as finished.
        write_json(run / "report.json", report)
        folder.prune(run, report)
        return read_json(run / "report.json")


def _finished_report(run: Path) -> dict[str, Any]:
    report = read_json(run / "report.json")
    if report["verdict"]["exported"] and not (run / "model").is_dir():
        raise EartuneError("this run is finished, but its model/ is gone. Put it back, or choose another --out.", run)
    say("This run is finished already.")
    return report


def _train_and_prove(
    run: Path,
    inputs: dict[str, Any],
    bases: list[Path],
    rival: StrPath | None,
    splits: Splits,
    task: Task,
    recipe: Recipe,
    checks: Checks,
) -> dict[str, Any]:
    # Imported late, so that mistakes in the options and the data are reported without waiting for torch.
    import torch

    from eartune.models.loading import compose_model, load_model
    from eartune.workflows.run.evaluator import Evaluator
    from eartune.workflows.run.procedure import Procedure
    from eartune.workflows.run.setup import set_up

    # Some settings came from the memory that was free, and must not change in the middle of a run.
    if (resolved := run / "recipe.yaml").is_file():
        recipe = load_recipe(resolved)
    model = load_model(bases[0], recipe) if len(bases) == 1 else compose_model(bases[0], bases[1], recipe)
    setup = set_up(run, model, splits, task, recipe, checks)
    evaluator = Evaluator(run, fingerprint(inputs), splits, task, setup.recipe)
    evaluator.require_fit(model, checks)
    # Only now is the folder taken, so that after a failure up to here the settings can change under the same --out.
    folder.start(run, inputs, [Pin.of(base) for base in bases])
    save_recipe(setup.recipe, resolved)
    try:
        return Procedure(run, setup, evaluator, splits, task, checks).carry_out(rival)
    except KeyboardInterrupt:
        say("Stopped. Run the same command to resume.")
        raise
    except torch.OutOfMemoryError:
        raise EartuneError(
            "the device ran out of memory, though the worst batch had fitted. If another program took some, repeat "
            "the command to resume. Otherwise lower train.tokens_per_pack or decode.rows, under a new --out."
        ) from None


def _add_total_time(timing: dict[str, Any], seconds: float, price_per_hour: float | None) -> None:
    # After a restart, the training that came before it counts too.
    timing["total_seconds"] = total = max(seconds, timing["train_seconds"] + timing["decode_seconds"])
    timing["cost"] = None if price_per_hour is None else price_per_hour * total / 3600
