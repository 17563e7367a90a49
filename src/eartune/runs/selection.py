"""Choosing a checkpoint by what it decodes. Loss plays no part: it does not track the metric."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from eartune.data.problems import count_of
from eartune.results.checks import Checks, make_check
from eartune.results.report import CurvePoint, Curves, Split
from eartune.results.settling import gain
from eartune.results.types import Comparison
from eartune.runs.averaging import AVERAGED_CHECKPOINTS, Weights, evenly, in_words, name_of, towards_base

# Tried in turn. Halfway back, a model usually keeps most of its gain and sheds most of its damage.
BASE_WEIGHTS = (0.5, 0.75)


@dataclass
class Candidate:
    """A checkpoint, or a weighted mean of several."""

    weights: Weights
    dev: Comparison
    guard: Comparison | None = None

    @property
    def step(self) -> int:
        return max(self.weights)

    @property
    def name(self) -> str:
        return name_of(self.weights)

    @property
    def description(self) -> str:
        return in_words(self.weights)

    @property
    def gain(self) -> float:
        return gain(self.dev)


def rank(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Best on dev first. Of equals, the later has had the lower learning rate."""
    return sorted(candidates, key=lambda candidate: (-candidate.gain, -candidate.step))


def damages(guard: Comparison | None, tolerance: float) -> bool:
    """Whether the guard is significantly worse, and by more than `tolerance` of its baseline."""
    if guard is None or guard["verdict"] != "worse":
        return False
    return abs(guard["absolute"]) > tolerance * abs(guard["baseline"]["value"])


def select_checkpoint(
    steps: Sequence[int], measure: Callable[[Split, Weights], Comparison], tolerance: float | None, has_base: bool
) -> tuple[Candidate, list[Candidate]]:
    """The best on dev that spares the guard, or else the best on dev. Also returns all that were tried.

    Those are the checkpoints, their average and, to spare the guard, a way back to the base. `measure` decodes a
    split, and is asked for the guard only as needed. A `tolerance` of None says that there is no guard.
    """

    def on_dev(weights: Weights) -> Candidate:
        return Candidate(weights, measure("dev", weights))

    tried = [on_dev({step: 1.0}) for step in steps]
    gaining = [each.step for each in rank(tried) if each.gain > 0]
    if len(gaining) > 1:
        tried.append(on_dev(evenly(gaining[:AVERAGED_CHECKPOINTS])))
    best = rank(tried)[0]
    if tolerance is None or best.gain <= 0:
        return best, tried

    def spares_guard(candidate: Candidate) -> bool:
        candidate.guard = measure("guard", candidate.weights)
        return not damages(candidate.guard, tolerance)

    for candidate in rank(tried):
        if candidate.gain > 0 and spares_guard(candidate):
            return candidate, tried
    for weight in BASE_WEIGHTS if has_base else ():
        tried.append(nearer := on_dev(towards_base(best.weights, weight)))
        if nearer.gain <= 0:
            break
        if spares_guard(nearer):
            return nearer, tried
    return best, tried


def curves_of(losses: list[tuple[int, float]], chosen: Candidate, tried: Sequence[Candidate]) -> Curves:
    """For the report. A mean has no place on the axis of steps, so the means are listed apart."""
    curves = Curves(loss=losses, candidates=[], blends=[])
    for each in tried:
        guard = each.guard["tuned"]["value"] if each.guard else None
        point = CurvePoint(dev=each.dev["tuned"]["value"], guard=guard, selected=each is chosen)
        if len(each.weights) == 1:
            curves["candidates"].append({"step": each.step, **point})
        else:
            curves["blends"].append({"name": each.name, "description": each.description, **point})
    return curves


def check_selection(chosen: Candidate, tried: Sequence[Candidate], tolerance: float, checks: Checks) -> None:
    among = f"Of {count_of(len(tried), 'candidate')},"
    if chosen.gain > 0:
        checks.add("selection", "passed", f"{among} decoding dev chose {chosen.description}.")
    else:
        # Not said here, since it is the verdict.
        checks.append(make_check("selection", "failed", f"{among} none beat the base on dev."))
    same = ["The tuned model writes just what the base does on dev."] if chosen.dev["identical"] else []
    checks.warn_or_pass("outputs_differ", same, "The tuned model's output on dev is not the base's.")
    rule = f"significantly worse on the guard by more than {tolerance:.0%} (guard.tolerance)"
    if damages(chosen.guard, tolerance):
        checks.add("guard", "warning", f"Every checkpoint that beat the base on dev is {rule}.")
    elif chosen.guard:
        passed_over = [each.description for each in tried if damages(each.guard, tolerance)]
        others = f" Passed over for that reason: {'; '.join(passed_over)}." if passed_over else ""
        checks.add("guard", "passed", f"The chosen checkpoint is not {rule}.{others}")
