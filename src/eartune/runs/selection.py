"""Choosing a checkpoint by what it decodes. Loss plays no part: it does not track the metric."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from eartune.data.problems import count_of
from eartune.results.checks import Checks, make_check
from eartune.results.report import CurvePoint, Curves, Kept
from eartune.results.settling import gain
from eartune.results.types import Comparison
from eartune.runs.averaging import AVERAGED_CHECKPOINTS, BASE_STEP, Weights, evenly, in_words, name_of, towards_base

# Tried in turn. On the way back, a model sheds its damage sooner than its gain.
BASE_WEIGHTS = (0.15, 0.3, 0.5, 0.75)
# A step back, up to this weight, is taken unasked if it keeps this share of the gain.
_FURTHEST_UNASKED, _NEARLY = 0.3, 0.9


class Retention(NamedTuple):
    """What a candidate does on the guard and on held-out general audio, and the names of what it has `lost`."""

    guard: Comparison | None
    kept: Kept | None
    lost: list[str]


def retention(guard: Comparison | None, kept: Kept | None, tolerance: float) -> Retention:
    lost = ["general speech"] if damages(guard, tolerance) else []
    lost += [each["name"] for each in (kept["measures"] if kept else ()) if each["lost"]]
    return Retention(guard, kept, list(dict.fromkeys(lost)))


@dataclass
class Candidate:
    """A checkpoint, or a weighted mean of several."""

    weights: Weights
    dev: Comparison
    guard: Comparison | None = None
    kept: Kept | None = None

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


class Selection(NamedTuple):
    """`tried` were decoded on dev. `lost` has what each candidate that was checked has lost, by its description."""

    chosen: Candidate
    tried: list[Candidate]
    lost: dict[str, list[str]]

    @property
    def chosen_lost(self) -> list[str]:
        return self.lost.get(self.chosen.description, [])


def averages(checkpoints: int, prefers_base: bool) -> bool:
    """A step back is a mean already, so beside it a mean of just two is not worth decoding dev for."""
    return checkpoints > 1 + prefers_base


def select_checkpoint(
    steps: Sequence[int],
    on_dev: Callable[[Weights], Comparison],
    check: Callable[[Weights], Retention] | None,
    base_weights: Sequence[float] = BASE_WEIGHTS,
    searches: bool = True,
    prefers_base: bool = False,
) -> Selection:
    """The best on dev that has lost nothing, or else the best on dev. Without `searches`, that is only measured.

    The candidates are the checkpoints, their average, and the way back from the best of those to the base. The
    check misses some damage, so with `prefers_base` a short step back is taken whenever it costs little.
    """
    tried = [Candidate({step: 1.0}, on_dev({step: 1.0})) for step in steps]
    gaining = [each.step for each in rank(tried) if each.gain > 0]
    if averages(len(gaining), prefers_base):
        tried.append(Candidate(average := evenly(gaining[:AVERAGED_CHECKPOINTS]), on_dev(average)))
    best, *others = rank(tried)
    checked: dict[str, Retention] = {}

    def passes(weights: Weights) -> bool:
        assert check
        checked[in_words(weights)] = found = check(weights)
        return not found.lost

    def decoded(weights: Weights) -> Candidate:
        if not (found := next((each for each in tried if each.weights == weights), None)):
            tried.append(found := Candidate(weights, on_dev(weights)))
        return found

    chosen, way_back = best, [towards_base(best.weights, weight) for weight in base_weights]
    unasked = [each for each in way_back if each[BASE_STEP] <= _FURTHEST_UNASKED and prefers_base and best.gain > 0]
    if cheap := next((each for each in map(decoded, reversed(unasked)) if each.gain >= _NEARLY * best.gain), None):
        # If this fails, so would all that lie further from the base.
        chosen, way_back, others = cheap, way_back[way_back.index(cheap.weights) + 1 :], []
    if check and best.gain > 0 and not passes(chosen.weights) and searches:
        # Dev costs more than the check, so it is decoded only for the first on the way back that passes.
        if nearer := next(filter(passes, way_back), None):
            others.append(decoded(nearer))
        rest = (each for each in rank(others) if each.gain > 0)
        chosen = next((each for each in rest if each.weights == nearer or passes(each.weights)), chosen)
    for each in tried:
        if found := checked.get(each.description):
            each.guard, each.kept = found.guard, found.kept
    return Selection(chosen, tried, {description: found.lost for description, found in checked.items()})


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


def check_selection(selection: Selection, tolerance: float, checks: Checks) -> None:
    chosen, tried, lost = selection
    among = f"Of {count_of(len({each.description for each in tried} | lost.keys()), 'candidate')},"
    if chosen.gain > 0:
        checks.add("selection", "passed", f"{among} decoding dev chose {chosen.description}.")
    else:
        # Not said here, since it is the verdict.
        checks.append(make_check("selection", "failed", f"{among} none beat the base on dev."))
    same = ["The tuned model writes just what the base does on dev."] if chosen.dev["identical"] else []
    checks.warn_or_pass("outputs_differ", same, "The tuned model's output on dev is not the base's.")
    harmful = [f"{name} ({', '.join(own)})" for name, own in lost.items() if own and name != chosen.description]
    others = f" Passed over for what they lost: {'; '.join(harmful)}." if harmful else ""
    rule = f"significantly worse on the guard by more than {tolerance:.0%} (guard.tolerance)"
    if damages(chosen.guard, tolerance):
        checks.add("guard", "warning", f"The best checkpoint on dev is {rule}.{others * (not chosen.kept)}")
    elif chosen.guard:
        checks.add("guard", "passed", f"The chosen checkpoint is not {rule}.{others * (not chosen.kept)}")
    if chosen.kept and (own := [each["name"] for each in chosen.kept["measures"] if each["lost"]]):
        checks.add("kept", "warning", f"The best checkpoint on dev is past the limit for: {', '.join(own)}.{others}")
    elif chosen.kept:
        checks.add("kept", "passed", f"On held-out general audio, every measure is within its limit.{others}")
