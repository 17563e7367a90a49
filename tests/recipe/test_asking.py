import pytest

from eartune.checkpoint.info import ModelInfo
from eartune.core.errors import EartuneError
from eartune.core.records import Example
from eartune.recipe.asking import as_trained, fit_to_data, fit_to_training, request_for
from eartune.recipe.load import load_recipe

SETTINGS = {"task": "classification"}


def fitted(examples, fit=fit_to_data, **settings):
    return fit(*as_trained(load_recipe(None, SETTINGS, settings), ModelInfo()), examples)


def row(**fields):
    return Example("clip", (), fields, "rows.json", 7)


def test_a_language_that_is_the_answer_is_kept_from_the_model():
    rows = [row(lang="cs", label="a"), row(lang="en", label="b")]
    assert request_for(rows[0], fitted(rows)[0]).language == "cs"
    assert request_for(rows[0], fitted(rows, target_field="lang", language="en")[0]).language == "en"


def test_chrf_chooses_where_translations_are_too_short_for_bleu():
    for text, metric in (("Good day", "chrf"), ("A very good day", None)):
        recipe, task = fitted([row(translation=text)], fit=fit_to_training, task="translation")
        assert recipe.metric == task.metric == metric


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ([{"label": name} for name in "abc"], {"task": "detection"}, "exactly two labels"),
        ([{"label": name} for name in "ab"], {"task": "detection", "positive": "c"}, "'c' is not a label"),
        ([{"label": "a"}], {"positive": "a"}, "takes no positive"),
        ([{"label": "a"}], {"decode.window_pooling": "max"}, "needs --task detection"),
        ([{"text": "a"}], {"task": "asr", "decode.window_seconds": 5}, "needs classification or detection"),
        ([{"text": "a"}], {"task": "asr", "labels": "a,b"}, "has no labels"),
        ([{"answers": "a", "Question": "Who?"}], {"task": "qa"}, "line 7.*--column context=Question"),
        ([{"translation": "a", "target_lang": name} for name in "ab"], {"task": "translation"}, "several languages"),
    ],
)
def test_what_cannot_work_is_refused_before_a_model_loads(rows, settings, message):
    with pytest.raises(EartuneError, match=message):
        fitted([row(**fields) for fields in rows], **settings)
