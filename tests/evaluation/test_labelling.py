from dataclasses import replace

import numpy as np
import pytest

from eartune.audio.decode import cut
from eartune.checkpoint.info import ModelInfo
from eartune.core.errors import EartuneError
from eartune.data.read import read_examples
from eartune.evaluation.predict import Predictor
from eartune.models.loading import compose_model, load_model
from eartune.recipe.asking import as_trained, fit_to_data, request_for
from eartune.recipe.load import load_recipe

SETTINGS = {"task": "classification", "dtype": "float32", "decode.tokens_per_second": 0.1}


def fitted(examples, info=None, **settings):
    return fit_to_data(*as_trained(load_recipe(None, SETTINGS, settings), info or ModelInfo()), examples)


def answers(model, examples, info=None, **settings):
    recipe, task = fitted(examples, info, **settings)
    return Predictor(model, recipe, task).answer([request_for(example, recipe) for example in examples], "Decoding")


@pytest.fixture(scope="module")
def dev(guide_files):
    return read_examples(guide_files / "dev.json")


@pytest.fixture(scope="module")
def untrained(tiny_whisper, tiny_llm):
    return compose_model(tiny_whisper, tiny_llm, load_recipe(None, SETTINGS, {"encoder.window": "true_length"}))


@pytest.fixture(scope="module")
def tuned(follow, guide_files):
    follow("classification")
    return load_model(guide_files / "runs/labels", load_recipe(None, SETTINGS))


@pytest.mark.parametrize(("which", "steps"), [("tuned", False), ("untrained", True)])
def test_scoring_changes_no_answer_and_encodes_each_clip_once(request, dev, monkeypatch, which, steps):
    model, encoded, stepped = request.getfixturevalue(which), [], []
    plain = answers(model, dev, **{"decode.max_scored_labels": 0})
    encode, decode_step = model.encode, model.decode_step
    monkeypatch.setattr(model, "encode", lambda waves: encoded.extend(waves) or encode(waves))
    monkeypatch.setattr(model, "decode_step", lambda *inputs: stepped.append(1) or decode_step(*inputs))
    scored = answers(model, dev)
    assert [replace(answer, scores={}) for answer in scored] == plain
    assert all(answer.scores.keys() == {"one", "two", "three", "four"} for answer in scored)
    assert (len(encoded), bool(stepped)) == (len(dev), steps)


def test_windows_are_pooled_by_their_mean(untrained, guide_files):
    long = read_examples(guide_files / "long.json")[0]
    options = {"target_field": "alarm", "labels": "yes,no"}
    (pooled,) = answers(untrained, [long], **options, **{"decode.window_seconds": 1.2})
    windows = [replace(long, id=str(at), audio=(cut(long.audio[0], at, at + 19_200),)) for at in (0, 6400, 12_800)]
    apart = [list(answer.scores.values()) for answer in answers(untrained, windows, **options)]
    assert list(pooled.scores.values()) == pytest.approx(np.mean(apart, axis=0), abs=1e-4)
    assert pooled.text == max(pooled.scores, key=pooled.scores.get)


def test_whisper_without_a_language_is_decoded_but_not_scored(tiny_whisper, dev, capsys):
    bare = [replace(example, row={"label": example.row["label"]}) for example in dev[:2]]
    model = load_model(tiny_whisper, load_recipe(None, SETTINGS))
    assert [answer.scores for answer in answers(model, bare)] == [{}, {}]
    assert "not scored" in capsys.readouterr().err
    with pytest.raises(EartuneError, match="--language"):
        answers(model, bare, **{"decode.window_seconds": 0.3})


def test_the_labels_and_the_positive_one_travel_with_the_export(follow, guide_files, dev):
    follow("detection")
    info = ModelInfo.load(guide_files / "runs/alarm/model")
    assert (info.labels, info.positive) == (["no", "yes"], "yes")
    recipe, task = fitted(dev[:1], info, task="detection")
    assert (recipe.labels, task.positive) == (("no", "yes"), "yes")
    other = fitted(dev, replace(info, task="classification", positive=None), target_field="label")[0]
    assert other.labels == ("four", "one", "three", "two")


@pytest.mark.parametrize("prompt", ["", "Which one is it?"])
def test_a_model_answers_the_phrasings_that_it_trained_on(tuned, dev, prompt):
    right = {example.id: example.row["label"] for example in dev}
    assert np.mean([answer.text == right[answer.id] for answer in answers(tuned, dev, prompt=prompt)]) >= 0.75
