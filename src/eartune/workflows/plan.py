"""One page about a run before it is made: what it measures, on what, and at what cost."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import locate
from eartune.core.errors import UsageError
from eartune.core.files import StrPath
from eartune.finetuning.distributed.launch import check_devices
from eartune.finetuning.inputs import RunArgs, RunInputs, parse_args, read_inputs
from eartune.finetuning.outlook import describe_outlook
from eartune.recipe.asking import as_inherited, fit_to_data
from eartune.results.report import Forecast
from eartune.runs.run import Run
from eartune.runs.splits import Splits, load_labelled


def plan(
    *,
    train: StrPath | Sequence[StrPath] | None = None,
    out: StrPath | None = None,
    price: float | None = None,
    devices: int | None = None,
    parallel: str = "ddp",
    **options: Any,
) -> dict[str, Any]:
    """Takes `finetune`'s options, and `price` for an hour of one device. It keeps no weights and writes nothing.

    `out` only says which disk to look at. Without `train`, the plan covers what can be said of `dev` and `test`.
    """
    check_devices(devices, parallel)
    sources = {name: options.pop(name, None) for name in ("model", "encoder", "llm", "dev", "test", "guard", "rival")}
    if price is not None:
        options["settings"] = {**(options.get("settings") or {}), "price_per_hour": price}
    args = parse_args(options, train, **sources)
    if not args.train:
        return _plan_without_training(args)
    inputs = read_inputs(args, args.recipe)
    forecast = _forecast(inputs, Run(Path(out or ".")), devices or 1, sharded=parallel == "fsdp" and (devices or 1) > 1)
    return describe_outlook(inputs.task, inputs.recipe, inputs.splits) | {"checks": inputs.checks, "run": forecast}


def _forecast(inputs: RunInputs, run: Run, devices: int, sharded: bool) -> Forecast:
    from eartune.finetuning.forecast import describe_workload, forecast_from_miniature
    from eartune.finetuning.setup import set_up
    from eartune.models.loading import open_bases
    from eartune.training.distributed.ranks import Ranks

    opening = time.perf_counter()
    model = open_bases(inputs.bases, inputs.recipe)
    loading_seconds = time.perf_counter() - opening
    setup = set_up(model, inputs, Ranks(sharded))
    overheads = {"start": time.perf_counter() - inputs.started, "export": 2 * loading_seconds}
    forecast = forecast_from_miniature(setup, describe_workload(setup, run, devices), overheads, sharded)
    model.release()
    return forecast


def _plan_without_training(args: RunArgs) -> dict[str, Any]:
    if not (sources := {split: source for split, source in args.held_out.items() if source and split != "guard"}):
        raise UsageError("give --train, or at least --test.")
    info = ModelInfo.load(locate(args.names[0], weights=False)) if len(args.names) == 1 else ModelInfo()
    recipe, task = as_inherited(args.recipe, info)
    splits = Splits([], [], {}, {})
    for split, source in sources.items():
        checked = load_labelled(source, recipe, task)
        splits.held_out[split] = checked.examples
        splits.samples |= checked.clip_lengths
    recipe, task = fit_to_data(recipe, task, next(iter(splits.held_out.values())))
    return describe_outlook(task, recipe, splits) | {"checks": [], "run": None}
