import unicodedata

import pytest
from scored_outputs import scored

from eartune.core.errors import EartuneError
from eartune.results.score import score_rows
from eartune.tasks.registry import get_task
from eartune.tasks.task import MAX_CHARACTERS


def test_an_empty_reference_is_never_dropped():
    score = scored(["open the door", ""], ["open the door", "thank you"])
    assert (round(score["value"], 1), score["rows"], score["insertions"]) == (66.7, 2, 2)
    assert "Every reference is empty" in scored([""], ["thank you"])["warnings"][0]


def test_marks_count_by_default_and_a_normalizer_that_deletes_them_is_called_out():
    assert scored(["मेरा दिल"], ["मेरी दाल"])["value"] == 100
    thai = scored(["ข้าว"], ["ข่าว"])
    assert (thai["metric"], thai["value"]) == ("cer", 25)
    basic = scored(["मेरा दिल"], ["मेरी दाल"], normalizer="basic")
    assert basic["value"] == 0
    assert "hides real errors" in basic["warnings"][0]


def test_the_unit_follows_the_script():
    chinese = scored(["我明天去北京"], ["我 今天 去 北京。"])
    assert (chinese["metric"], chinese["unit"], round(chinese["value"], 1)) == ("cer", "character", 16.7)
    assert "unit:character" in chinese["signature"]
    mixed = scored(["我要 check email"], ["我要check mail"])
    assert (mixed["metric"], mixed["value"]) == ("mer", 25)
    assert scored(["go home"], ["回家"])["metric"] == "wer"
    assert scored(["我明天去北京"], ["我明天去北京"], "translation")["value"] == 100


def test_numbers_match_words_only_under_a_named_normalizer():
    assert scored(["fifty turns"], ["50 turns"], normalizer="english")["value"] == 0
    assert scored(["fifty turns"], ["50 turns"])["value"] == scored(["code 007"], ["code 7"])["value"] == 50


def test_nfc_equals_nfd_and_each_score_names_its_normalizer():
    text = "Tiếng Việt rất đẹp"
    names = ("default", "none", "english", "basic", "leaderboard")
    scores = [scored([text], [unicodedata.normalize("NFD", text)], normalizer=name) for name in names]
    assert [(score["value"], score["normalizer"]) for score in scores] == [(0, name) for name in names]
    assert all(f"normalizer:{score['normalizer']}-" in score["signature"] for score in scores)


def test_capped_rows_stay_in_the_score_and_markers_are_called_out():
    rows = [{"text": "no <unk>", "pred_text": "no no no no", "finish_reason": "length"}]
    score = score_rows(get_task(), rows)
    assert (score["value"], score["length_capped"]) == (150, 1)
    assert "scoring marker" in score["warnings"][0] and "length cap" in score["warnings"][1]


@pytest.mark.parametrize(
    "entities",
    [
        [{"text": "Piopar MF", "type": "drug"}, {"text": "aspirin", "type": "drug"}, {"text": "Ann", "label": "name"}],
        {"drug": ["Piopar MF", "aspirin"], "name": "Ann"},
        "[['Piopar MF', 'drug'], ['aspirin', 'drug'], ['Ann', 'name']]",
    ],
)
def test_entity_recall_by_class(entities):
    row = {"text": "Ann takes Piopar MF and aspirin", "pred_text": "Anne takes Piopar-MF and a spring"}
    score = score_rows(get_task(metric="entity_recall"), [{**row, "entities": entities}])
    assert score["value"] == pytest.approx(100 / 3)
    assert {kind: figures["recall"] for kind, figures in score["entities"].items()} == {"drug": 50, "name": 0}


def test_a_text_past_the_limit_is_refused():
    with pytest.raises(EartuneError, match=r"row 2.*limit is 500,000"):
        scored(["a", "a"], ["a", "a" * (MAX_CHARACTERS + 1)])
