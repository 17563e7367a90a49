import math

import pytest
from scored_outputs import scored

from eartune.core.errors import EartuneError, UsageError
from eartune.core.records import Example, Prediction
from eartune.recipe.asking import request_for
from eartune.recipe.load import load_recipe
from eartune.results.compare import compare_rows
from eartune.results.predictions import prediction_row
from eartune.tasks.registry import TASKS, get_task
from eartune.tasks.regression import read_number

REFERENCES = {
    "asr": ["open the door", "shut it"],
    "translation": ["open the big door now", ["shut it right away please", "close it"]],
    "qa": [["Paris", "in Paris"], []],
    "classification": ["anger", 0],
    "multilabel": [["dog", "rain"], []],
    "detection": ["yes", "no"],
    "regression": [7, "2.5"],
}


def example(**row):
    return Example("clip", (), row, "train.json", 4)


@pytest.mark.parametrize("name", TASKS)
def test_a_model_that_says_its_training_target_is_perfect_and_beats_a_wrong_one(name):
    task = get_task(name)
    examples = [example(**{task.target_field: value}) for value in REFERENCES[name] * 20]
    targets = list(map(task.target, examples))
    right, wrong = (
        [prediction_row(row, Prediction(row.id, text)) for row, text in zip(examples, texts, strict=True)]
        for texts in (targets, targets[::-1])
    )
    assert task.default_prompt(examples).endswith(".")
    for metric in set(task.metric_names) - {"entity_recall"}:
        change = compare_rows(get_task(name, metric=metric), wrong, right)
        score = change["tuned"]
        best = 1 if metric in ("pearson", "spearman") else 100 if score["higher_is_better"] else 0
        assert (score["metric"], score["value"], change["verdict"]) == (metric, pytest.approx(best), "better")
        assert score["interval"][0] <= score["value"] <= score["interval"][1]


@pytest.mark.parametrize("name", TASKS)
def test_a_missing_target_names_its_file_and_line(name):
    with pytest.raises(EartuneError, match=r"train.json, line 4: The row has no .*'other'.*--target-field"):
        get_task(name).target(example(other="x"))


def test_prompts_list_the_labels_and_never_replace_a_rows_own():
    assert get_task().default_prompt([]) == "Transcribe the audio."
    assert get_task("classification").default_prompt([example(label="b"), example(label="a")]).endswith(": a, b.")
    recipe = load_recipe(None, {"prompt": "Default.", "language": "en"})
    own, bare = (request_for(row, recipe) for row in (example(context="Who?", lang="cs"), example()))
    assert (own.prompt, own.language, bare.prompt, bare.language) == ("Who?", "cs", "Default.", "en")


def test_an_earlier_models_scores_do_not_pass_into_a_new_prediction():
    old = example(label="yes", pred_text="no", label_score=-3.0, scores={"yes": -3.0})
    row = prediction_row(old, Prediction("clip", "yes"))
    assert row == {"label": "yes", "id": "clip", "pred_text": "yes", "finish_reason": "stop"}


@pytest.mark.parametrize(
    ("answers", "output", "f1"),
    [
        (["the red fox", "fox"], "A fox.", 100),
        ({"text": ["red fox"], "answer_start": [3]}, "fox", 66.7),
        ([{"text": "fox"}], "unanswerable", 0),
        ('["fox", "wolf"]', "wolf", 100),
        ("['fox', \"wolf's\"]", "wolf's", 100),
        (["cat cat dog"], "cat", 50),
        (["1990-1995"], "19901995", 100),
        (["1990–1995"], "1990-1995", 0),
        ([], "Unanswerable.", 100),
        ("", "fox", 0),
        (["a"], "A", 100),
        (["a"], "unanswerable", 0),
        (["北京"], "在北京。", 80),
    ],
)
def test_question_answering(answers, output, f1):
    assert round(scored([answers], [output], "qa")["value"], 1) == f1


@pytest.mark.parametrize(
    ("output", "number"),
    [
        ("7", 7),
        ("It is -2.5.", -2.5),
        ("3,5", 3.5),
        ("7/10", 7),
        ("Seven out of ten", 7),
        ("One.", 1),
        ("On a scale of 1 to 10, 8", 8),
        ("3 or 4", math.nan),
        ("Oh, good", math.nan),
        ("9" * 400, math.nan),
    ],
)
def test_reading_a_number(output, number):
    assert read_number(output) == pytest.approx(number, nan_ok=True)


def test_unreadable_and_constant_outputs_are_scored_and_called_out():
    regression = scored([1, 2, 6], ["2", "2", "no idea"], "regression")
    assert (regression["value"], regression["metrics"]["mae"]["value"]) == (0, pytest.approx(5 / 3))
    assert "'no idea'" in regression["warnings"][0] and "same number" in regression["warnings"][1]
    assert "Every output is 'a'" in scored(["a", "b"], ["a", "a"], "classification")["warnings"][0]
    assert "different classes" in scored(["Sad", "sad"], ["Sad", "sad"], "classification")["warnings"][0]
    assert "--metric chrf" in scored(["yes"], ["yes"], "translation")["warnings"][0]
    invented = scored(["dog; rain"], ["dog, rain, unicorn"], "multilabel")
    assert (invented["value"], invented["unparsed_rate"]) == (80, 100)


@pytest.mark.parametrize(
    ("task", "references", "options", "message"),
    [
        ("asr", [["a"]], {}, "row 1: Expected text"),
        ("asr", ["a"], {"metric": "entity_recall"}, "cannot give entity_recall"),
        ("classification", ["a", " "], {}, "row 2: The label in 'label' is empty"),
        ("classification", ["cta"], {"labels": ["cat"]}, "Did you mean 'cat'"),
        ("classification", range(10_001), {}, "limit is 10,000"),
        ("detection", ["a", "b", "c"], {}, "exactly two labels"),
        ("multilabel", [[]], {}, "No row has a label"),
        ("regression", ["1,234"], {}, "thousands separator"),
        ("regression", ["nan"], {}, "Expected a number"),
        ("regression", ["inf"], {}, "too large"),
        ("regression", [3, 3], {}, "cannot give pearson"),
        ("translation", [[]], {}, "is empty"),
    ],
)
def test_references_that_cannot_be_scored_are_refused(task, references, options, message):
    with pytest.raises(EartuneError, match=message):
        scored(references, ["1"] * len(references), task, **options)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("clasification", {}, "Did you mean 'classification'"),
        ("asr", {"metric": "bleu"}, "no metric named 'bleu'"),
        ("asr", {"positive": "yes"}, "takes no positive"),
        ("qa", {"normalizer": "english"}, "takes no normalizer"),
    ],
)
def test_options_are_never_dropped_unseen(name, options, message):
    with pytest.raises(UsageError, match=message):
        get_task(name, **options)
