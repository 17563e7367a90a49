"""Candidates that are weighted means of a run's checkpoints. Step 0 is the base, before any training."""

from collections.abc import Iterable

from eartune.results.report import Report

# Each step's weight in a candidate's mean.
Weights = dict[int, float]

BASE_STEP = 0
AVERAGED_CHECKPOINTS = 3


def evenly(steps: Iterable[int]) -> Weights:
    ordered = sorted(steps)
    return dict.fromkeys(ordered, 1 / len(ordered))


def towards_base(weights: Weights, base_weight: float) -> Weights:
    scaled = {step: weight * (1 - base_weight) for step, weight in weights.items()}
    return scaled | {BASE_STEP: base_weight} if base_weight else scaled


def step_name(step: int) -> str:
    return f"step-{step}"


def name_of(weights: Weights) -> str:
    """For files: step-120, average, or either with the base's percentage, as in average-base50."""
    steps = weights.keys() - {BASE_STEP}
    name = "average" if len(steps) > 1 else step_name(max(steps))
    return f"{name}-base{100 * weights[BASE_STEP]:g}" if BASE_STEP in weights else name


def in_words(weights: Weights) -> str:
    *others, last = sorted(weights.keys() - {BASE_STEP})
    words = f"the average of steps {', '.join(map(str, others))} and {last}" if others else f"step {last}"
    return f"{words}, moved {100 * weights[BASE_STEP]:g}% back to the base" if BASE_STEP in weights else words


def selected_checkpoint(report: Report) -> str:
    """The name, in a finished run's checkpoints/, of the candidate that was chosen."""
    curves = report["curves"]
    chosen = next(each for each in [*curves["candidates"], *curves["blends"]] if each["selected"])
    return chosen.get("name") or step_name(chosen["step"])


def best_steps(report: Report) -> list[int]:
    """A finished run's evaluated steps, best on dev first. Of equals, the later comes first."""
    sign = -1 if report["dev"]["tuned"]["higher_is_better"] else 1
    ranked = sorted(report["curves"]["candidates"], key=lambda each: (sign * each["dev"], -each["step"]))
    return [each["step"] for each in ranked]


def checkpoints_to_keep(report: Report) -> set[str]:
    """The chosen one, the last, and the best on dev, which `average` takes."""
    steps = best_steps(report)
    return {
        selected_checkpoint(report),
        *(step_name(step) for step in (max(steps), *steps[:AVERAGED_CHECKPOINTS])),
    }
