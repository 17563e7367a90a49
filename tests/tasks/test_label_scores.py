import pytest
from scored_outputs import saved

import eartune
from eartune.core.errors import EartuneError
from eartune.results.score import score_rows
from eartune.tasks.registry import get_task


@pytest.mark.parametrize(("high", "low"), [("spoof", "bonafide"), ("bonafide", "spoof")])
def test_the_outputs_tell_what_a_high_label_score_means(high, low, tmp_path):
    def score(*rows):
        file = saved(
            tmp_path / "p", [dict(zip(("label", "pred_text", "label_score"), row, strict=True)) for row in rows]
        )
        return eartune.score(file, task="detection")

    assert score((high, high, 2), (low, low, -1))["value"] == 0
    assert score((low, high, 2), (high, low, -1))["value"] == 100
    with pytest.raises(EartuneError, match="--positive"):
        score((high, high, 0.9), (low, low, 0.1))


def test_detection_ranks_by_log_odds_when_generated_labels_are_degenerate():
    pairs = [("spoof", 2.0), ("spoof", 1.0), ("bonafide", 0.5)]
    rows = [{"label": label, "pred_text": "spoof"} for label, _ in pairs]
    task = get_task("detection")
    assert score_rows(task, rows)["value"] == 50
    both = [row | {"scores": {"spoof": odds - 3, "bonafide": -3}} for row, (_, odds) in zip(rows, pairs, strict=True)]
    assert score_rows(task, both)["value"] == 0
    single = [row | {"label_score": odds} for row, (_, odds) in zip(rows, pairs, strict=True)]
    assert score_rows(get_task("detection", positive="spoof"), single)["value"] == 0
    assert score_rows(get_task("detection", positive="bonafide"), single)["value"] == 100
    with pytest.raises(EartuneError, match="Say which with --positive"):
        score_rows(task, single)
    with pytest.raises(EartuneError, match="row 3: The row needs label_score"):
        score_rows(task, both[:2] + rows[2:])


def scored_rows(*rows):
    """Each is (reference, output, the log-odds of b against a)."""
    return [{"label": label, "pred_text": text, "scores": {"a": -3, "b": odds - 3}} for label, text, odds in rows]


def test_scores_are_compared_with_the_generated_labels():
    task = get_task("classification")
    score = score_rows(task, scored_rows(("a", "a", -1), ("b", "a", 1), ("b", "b", 2), ("b", "?", 1)))
    assert (score["value"], score["label_scores"]) == (50, {"agreement": 50, "accuracy": 100})
    assert "On 1 of 3 rows the generated label is not the likeliest" in score["warnings"][1]
    # A label that the model knows is a mistake, and not an unreadable output, even if no reference has it.
    assert score_rows(task, scored_rows(("a", "b", 1), ("a", "a", -1)))["confusion"]["a"] == {"a": 1, "b": 1}


@pytest.mark.parametrize("sign", [1, -1])
def test_log_odds_of_either_label_give_the_same_equal_error_rate(sign):
    rows = scored_rows(("a", "b", 0.5), ("b", "b", 1), ("b", "b", 2))
    rows = [row | {"label_score": sign * (row["scores"]["b"] + 3)} for row in rows]
    inferred = score_rows(get_task("detection"), rows)
    assert (inferred["value"], inferred["positive"]) == (0, "b" if sign > 0 else "a")
    assert score_rows(get_task("detection", positive="a"), rows)["value"] == 0
