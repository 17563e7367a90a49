"""One page about a run before it is made: what it measures, on what, and at what cost."""

from pathlib import Path
from typing import Any

from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import locate
from eartune.core.errors import UsageError
from eartune.core.files import StrPath
from eartune.finetuning.distributed.launch import check_devices
from eartune.finetuning.inputs import RunArgs, parse_args, read_inputs
from eartune.finetuning.outlook import describe_outlook
from eartune.recipe.asking import as_inherited, fit_to_data
from eartune.runs.run import Run
from eartune.runs.splits import Splits, load_each


def plan(
    *,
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
    if price is not None:
        options["settings"] = {**(options.get("settings") or {}), "price_per_hour": price}
    args = parse_args(options)
    if not args.train:
        return _plan_without_training(args)
    inputs = read_inputs(args, args.recipe)
    from eartune.finetuning.forecast import forecast_from_miniature

    forecast = forecast_from_miniature(
        inputs, Run(Path(out or ".")), devices or 1, parallel == "fsdp" and (devices or 1) > 1
    )
    return describe_outlook(inputs.task, inputs.recipe, inputs.splits) | {"checks": inputs.checks, "run": forecast}


def _plan_without_training(args: RunArgs) -> dict[str, Any]:
    if not (sources := {split: source for split, source in args.held_out.items() if source and split != "guard"}):
        raise UsageError("give --train, or at least --test.")
    info = ModelInfo.load(locate(args.names[0], weights=False)) if len(args.names) == 1 else ModelInfo()
    recipe, task = as_inherited(args.recipe, info)
    splits = Splits([], [], {}, {})
    for split, checked in zip(sources, load_each(list(sources.values()), recipe, task), strict=True):
        splits.held_out[split] = checked.examples
        splits.samples |= checked.clip_lengths
    recipe, task = fit_to_data(recipe, task, next(iter(splits.held_out.values())))
    return describe_outlook(task, recipe, splits) | {"checks": [], "run": None}
