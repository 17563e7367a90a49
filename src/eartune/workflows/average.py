"""One model from the mean of a finished run's checkpoints."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from eartune.checkpoint.source import locate
from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import StrPath
from eartune.core.outputs import claim_folder
from eartune.results.report import Report
from eartune.runs.averaging import AVERAGED_CHECKPOINTS, Weights, evenly, in_words, towards_base
from eartune.runs.run import Run


def average(
    run: StrPath, out: StrPath, *, steps: Sequence[int] = (), base_weight: float = 0.0, score: bool = True
) -> dict[str, Any]:
    """Write the mean of the checkpoints at `steps` into the new folder `out`. By default they are the best on dev.

    `base_weight` is the base model's share of the mean. With `score`, the result is decoded on the run's dev and
    guard, and compared with the run's own model. Test is left alone.
    """
    if not 0 <= base_weight < 1:
        raise UsageError(f"--base-weight must be at least 0 and below 1, such as 0.5, not {base_weight:g}.")
    finished, out = Run.finished(run), Path(out)
    claim_folder(out, locate(run))
    if base_weight and finished.report()["model"]["baseline_untrained"]:
        raise EartuneError("this run began with a random connector, so it has no base to move towards.", run)
    weights = towards_base(evenly(_choose_steps(finished, steps, bool(base_weight))), base_weight)

    from eartune.finetuning.average import compare_with_run, write_mean

    write_mean(finished, weights, out)
    result: dict[str, Any] = {"out": str(out), "shares": weights, "description": in_words(weights)}
    result |= {"dev": None, "guard": None, "warnings": []} | (compare_with_run(finished, out) if score else {})
    return result | {"warnings": [*result["warnings"], *_unmeasured(finished.report(), weights)]}


def _unmeasured(report: Report, weights: Weights) -> list[str]:
    is_chosen = any(
        each["selected"] and each["description"] == in_words(weights) for each in report["curves"]["blends"]
    )
    if is_chosen or not report["kept"]:
        return []
    return [
        "What this mean keeps of the base, such as other languages and their detection, was not measured: the run's "
        "figures are for the model that it chose. Try it on general speech with `eartune eval`."
    ]


def _choose_steps(run: Run, asked: Sequence[int], with_base: bool) -> list[int]:
    kept = run.kept_steps()
    names = ", ".join(map(str, sorted(kept))) or "none"
    if missing := [step for step in asked if step not in kept]:
        raise EartuneError(
            f"there is no checkpoint of step {missing[0]}. The steps that are kept: {names}.", run.folder
        )
    chosen = list(set(asked)) or kept[:AVERAGED_CHECKPOINTS]
    if len(chosen) + with_base < 2:
        cause = "a mean takes two checkpoints, or one and --base-weight."
        raise EartuneError(f"{cause} The steps that are kept: {names}.", run.folder)
    return chosen
