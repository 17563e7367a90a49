import pytest

from eartune.results.diagnosis import Evidence, diagnose_rows
from eartune.tasks.registry import get_task


def predictions(pairs, field="text"):
    return [{"id": str(index), field: said, "pred_text": heard} for index, (said, heard) in enumerate(pairs)]


def named(train, dev, task="asr", **evidence):
    evidence = {"baseline": None, "listening": None, "silence": {}} | evidence
    return diagnose_rows(get_task(task), Evidence(train, dev, **evidence))


def test_true_repeats_and_small_gaps_are_no_fault():
    right = predictions([("no no no no no no no no no no no no", "no no no no no no no no no no no no")] * 20)
    assert named(right, right)["findings"] == []
    # One miss in twelve is within chance of none in twenty.
    few = predictions([("yes", "yes")] * 11 + [("no", "yes")], "label")
    assert named(predictions([("yes", "yes"), ("no", "no")] * 10, "label"), few, "classification")["cases"] == []


def test_a_style_that_training_lost_counts_when_the_guard_shows_it():
    tuned, base = predictions([("open the door", "open the door")] * 10), predictions([("", "Open the door.")] * 10)
    assert [each["status"] for each in named(tuned, tuned, baseline=base)["findings"]] == ["note"]
    assert named(tuned, tuned, baseline=base, guard_is_worse=True)["cases"] == ["style mismatch"]


def test_text_on_silence_counts_when_training_caused_it():
    rows, silence = predictions([("yes", "yes")] * 10), {"baseline": ["", "."], "tuned": ["you", "you"]}
    assert named(rows, rows, baseline=rows, silence=silence)["cases"] == ["text on silence"]
    assert named(rows, rows, baseline=None, silence=silence)["cases"] == []


@pytest.mark.parametrize(
    ("task", "field"), [("classification", "label"), ("detection", "label"), ("regression", "score")]
)
def test_fit_is_judged_in_tasks_with_other_scales(task, field):
    right = predictions([("0", "0"), ("1", "1")] * 20, field)
    chance = predictions([("0", "0"), ("1", "1"), ("0", "1"), ("1", "0")] * 10, field)
    assert [named(*sets, task)["cases"] for sets in ((right, right), (right, chance), (chance, chance))] == [
        [],
        ["memorising"],
        ["underfitting"],
    ]


def test_a_loop_too_rare_to_matter_is_still_noted():
    rows = predictions([("open the door", "open a drawer")] * 200)
    rows[0] |= {"finish_reason": "length"}
    assert ("loops", "note") in [(each["case"], each["status"]) for each in named(rows, rows)["findings"]]


def test_the_bases_style_is_no_mismatch_where_the_score_does_not_see_it():
    styled, plain = (predictions([("open the door", text)] * 10) for text in ("Open the door.", "open the door"))
    assert named(styled, styled, baseline=styled)["findings"] == []
    assert [each["case"] for each in named(styled, styled, baseline=plain)["findings"]] == ["style mismatch"]
    exact = diagnose_rows(get_task("asr", normalizer="none"), Evidence(styled, styled, styled, None, {}))
    assert "style mismatch" in [each["case"] for each in exact["findings"]]


def test_text_on_silence_is_no_finding_where_the_base_wrote_as_much():
    rows = predictions([("yes", "yes")] * 10)
    same, more = (
        named(rows, rows, baseline=rows, silence={"baseline": base, "tuned": ["you", "you"]})
        for base in (["you", "you"], ["you", ""])
    )
    assert same["findings"] == [] and same["silence"]["tuned"]["with_text"] == 2
    assert [(each["case"], each["status"]) for each in more["findings"]] == [("text on silence", "note")]
