import pytest

from eartune.results.checks import Checks
from eartune.runs.averaging import name_of, selected_checkpoint
from eartune.runs.selection import Retention, check_selection, curves_of, retention, select_checkpoint

WAY_BACK = (0.25, 0.5, 0.75)


def change(before, after, verdict="better"):
    scores = {"baseline": {"value": before}, "tuned": {"value": after, "higher_is_better": False}}
    return {**scores, "absolute": after - before, "verdict": verdict, "identical": False}


def kept(lost):
    return {"measures": [{"name": "silence", "lost": False}, {"name": "punctuation", "lost": lost}]}


class Landscape:
    """The base scores 50 on dev. `passes` gets a candidate's name and its share of the base."""

    def __init__(self, passes, steps=(60, 12, 10), average=11, cost_of_base=4):
        self.passes, self.steps, self.average, self.cost_of_base = passes, steps, average, cost_of_base
        self.decoded, self.checked = [], []

    def on_dev(self, weights):
        self.decoded.append(name_of(weights))
        steps = weights.keys() - {0}
        assert len(steps) == 1 or 1 not in steps, "a checkpoint that is worse than the base is not averaged"
        own = self.average if len(steps) > 1 else self.steps[max(steps) - 1]
        return change(50, own + self.cost_of_base * weights.get(0, 0))

    def check(self, weights):
        self.checked.append(name_of(weights))
        return retention(None, kept(not self.passes(name_of(weights), weights.get(0, 0))), 0.15)

    def select(self, way_back=WAY_BACK, **options):
        return select_checkpoint([1, 2, 3], self.on_dev, self.check, way_back, **options)


def details(selection):
    check_selection(selection, 0.15, checks := Checks())
    return {check["code"]: f"{check['status']}: {check['detail']}" for check in checks}


@pytest.mark.parametrize(
    ("average", "safe_from", "way_back", "winner"),
    [
        (9, 0, WAY_BACK, "average"),
        (11, 0, WAY_BACK, "step-3"),
        (11, 0.5, WAY_BACK, "step-3-base50"),
        (9, 0.75, WAY_BACK, "average-base75"),
        (11, 1, WAY_BACK, "step-3"),
        (11, 0.5, (), "step-3"),
    ],
)
def test_selection_tries_the_average_and_goes_back_only_as_far_as_it_must(average, safe_from, way_back, winner):
    chosen, tried, _ = Landscape(lambda name, back: back >= safe_from, average=average).select(way_back)
    assert chosen.name == selected_checkpoint({"curves": curves_of([], chosen, tried)}) == winner


def test_a_best_that_passes_is_the_only_one_checked():
    selection = (landscape := Landscape(lambda name, back: True)).select()
    assert landscape.checked == ["step-3"] and selection.chosen.kept == kept(False) and not selection.chosen_lost
    assert details(selection)["kept"].startswith("passed")


def test_dev_is_decoded_once_on_the_way_back_and_what_was_passed_over_is_named():
    selection = (landscape := Landscape(lambda name, back: back >= 0.5)).select()
    assert [name for name in landscape.decoded if "base" in name] == ["step-3-base50"]
    assert len(set(landscape.checked)) == len(landscape.checked)
    assert selection.chosen.kept == kept(False) and not selection.chosen_lost
    said = details(selection)["kept"]
    assert said.startswith("passed") and "step 3 (punctuation)" in said and "25% back to the base (punct" in said


@pytest.mark.parametrize(("cost_of_base", "winner"), [(2, "step-3-base50"), (8, "step-2")])
def test_the_best_gain_that_passes_wins_whether_earlier_or_on_the_way_back(cost_of_base, winner):
    landscape = Landscape(lambda name, back: back >= 0.5 or name == "step-2", cost_of_base=cost_of_base)
    assert landscape.select().chosen.name == winner


@pytest.mark.parametrize(
    "passes",
    [lambda name, back: False, lambda name, back: name == "step-1", lambda name, back: back >= 0.75],
    ids=["nothing", "a checkpoint with no gain", "a blend with no gain"],
)
def test_when_no_gain_passes_the_best_on_dev_is_returned_with_what_it_lost(passes):
    selection = Landscape(passes, cost_of_base=60).select()
    assert (selection.chosen.name, selection.chosen_lost) == ("step-3", ["punctuation"])
    assert details(selection)["kept"].startswith("warning: The best checkpoint on dev is past the limit for: punct")


@pytest.mark.parametrize(
    ("cost_of_base", "safe_from", "checked"),
    [
        (2, 0, ["step-3-base25"]),
        (2, 0.5, ["step-3-base25", "step-3-base50"]),
        (20, 0, ["step-3"]),
    ],
)
def test_the_first_step_back_is_taken_unasked_only_if_it_is_nearly_free(cost_of_base, safe_from, checked):
    landscape = Landscape(lambda name, back: back >= safe_from, cost_of_base=cost_of_base)
    assert landscape.select(prefers_base=True).chosen.name == checked[-1]
    assert landscape.checked == checked


@pytest.mark.parametrize(
    ("cost_of_base", "safe_from", "decoded", "winner"),
    [(10, 0, [30], 30), (20, 0, [30, 15], 15), (20, 0.3, [30, 15], 30), (40, 0.15, [30, 15], 15)],
)
def test_of_two_short_steps_back_the_longer_is_tried_first(cost_of_base, safe_from, decoded, winner):
    landscape = Landscape(lambda name, back: back >= safe_from, cost_of_base=cost_of_base)
    assert landscape.select((0.15, 0.3, 0.5), prefers_base=True).chosen.name == f"step-3-base{winner}"
    assert [name for name in landscape.decoded if "base" in name] == [f"step-3-base{each}" for each in decoded]


@pytest.mark.parametrize("prefers_base", [False, True])
def test_two_checkpoints_are_averaged_only_where_no_step_back_is_taken(prefers_base):
    (landscape := Landscape(lambda name, back: True)).select(prefers_base=prefers_base)
    assert ("average" in landscape.decoded) != prefers_base


def test_a_specialized_run_takes_the_best_on_dev_and_only_measures_it():
    selection = (landscape := Landscape(lambda name, back: name != "step-3")).select(searches=False)
    assert landscape.checked == [selection.chosen.name] == ["step-3"]
    assert selection.chosen.kept == kept(True) and selection.chosen_lost == ["punctuation"]


def test_nothing_is_checked_when_nothing_gains():
    selection = (landscape := Landscape(lambda name, back: True, steps=(60, 55, 50))).select()
    assert not landscape.checked and details(selection)["selection"].startswith("failed")


def test_the_guard_and_the_general_audio_must_both_pass():
    worse, same = change(10, 20, "worse"), change(10, 10, "no measurable change")
    assert retention(worse, kept(True), 0.15).lost == ["general speech", "punctuation"]
    assert retention(same, kept(False), 0.15) == Retention(same, kept(False), [])


@pytest.mark.parametrize(("tolerance", "step"), [(0.2, 3), (0.15, 2), (0.1, 1)])
def test_a_checkpoint_that_damages_the_guard_loses_to_one_that_does_not(tolerance, step):
    guards = {1: change(10, 12, "no measurable change"), 2: change(10, 11.4, "worse"), 3: change(10, 11.6, "worse")}

    def on_dev(weights):
        return change(10, 10 - max(weights) if len(weights) == 1 else 10)

    selection = select_checkpoint(
        [1, 2, 3], on_dev, lambda weights: retention(guards[max(weights)], None, tolerance), ()
    )
    assert selection.chosen.step == step
