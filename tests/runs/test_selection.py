import pytest

from eartune.runs.averaging import selected_checkpoint
from eartune.runs.selection import curves_of, select_checkpoint


def change(before, after, verdict="better"):
    scores = {"baseline": {"value": before}, "tuned": {"value": after, "higher_is_better": False}}
    return {**scores, "absolute": after - before, "verdict": verdict}


@pytest.mark.parametrize(
    ("average_on_dev", "safe_from", "has_base", "winner"),
    [
        (9, 0, True, "average"),
        (11, 0, True, "step-3"),
        (11, 0.5, True, "step-3-base50"),
        (9, 0.75, True, "average-base75"),
        (11, 1, True, "step-3"),
        (11, 0.5, False, "step-3"),
    ],
)
def test_selection_tries_the_average_and_goes_back_only_for_the_guard(average_on_dev, safe_from, has_base, winner):
    def measure(split, weights):
        back, steps = weights.get(0, 0), weights.keys() - {0}
        if split == "guard":
            return change(10, 10, "no measurable change") if back >= safe_from else change(10, 20, "worse")
        assert len(steps) == 1 or steps == {2, 3}, "a checkpoint that is worse than the base is not averaged"
        return change(50, 20 * back + (average_on_dev if len(steps) > 1 else {1: 60, 2: 12, 3: 10}[max(steps)]))

    chosen, tried = select_checkpoint([1, 2, 3], measure, 0.15, has_base)
    assert chosen.name == selected_checkpoint({"curves": curves_of([], chosen, tried)}) == winner


def test_a_checkpoint_that_damages_the_guard_loses_to_one_that_does_not():
    guards = {1: change(10, 10.5, "no measurable change"), 2: change(10, 11.4, "worse"), 3: change(10, 11.6, "worse")}

    def measure(split, weights):
        return guards[max(weights)] if split == "guard" else change(10, 10 - max(weights) if len(weights) == 1 else 10)

    chosen = {tolerance: select_checkpoint([1, 2, 3], measure, tolerance, False)[0] for tolerance in (None, 0.15, 0.1)}
    assert {tolerance: each.step for tolerance, each in chosen.items()} == {None: 3, 0.15: 2, 0.1: 1}
