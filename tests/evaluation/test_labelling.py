from dataclasses import replace

import numpy as np
import pytest

import eartune
from eartune.audio.decode import cut
from eartune.checkpoint.info import ModelInfo
from eartune.core.errors import EartuneError, UsageError
from eartune.core.records import Example
from eartune.data.read import read_examples
from eartune.finetuning.examples import Teacher
from eartune.models.loading import compose_model, load_model
from eartune.recipe.asking import as_trained, fit_to_data, fit_to_training, make_engine, request_for
from eartune.recipe.load import load_recipe
from eartune.results.checks import Checks
from eartune.runs.splits import load_splits

SETTINGS = {"task": "classification", "dtype": "float32", "decode.tokens_per_second": 0.1}


def fitted(examples, card=None, fit=fit_to_data, **settings):
    return fit(*as_trained(load_recipe(None, SETTINGS, settings), card or ModelInfo()), examples)


def answers(model, examples, card=None, **settings):
    recipe, task = fitted(examples, card, **settings)
    found = make_engine(model, recipe, task).generate([request_for(example, recipe) for example in examples])
    return sorted(found, key=lambda answer: answer.id)


def row(**fields):
    return Example("clip", (), fields, "rows.json", 7)


@pytest.fixture(scope="module")
def dev(folder):
    return read_examples(folder / "dev.json")


@pytest.fixture(scope="module")
def untrained(tiny_whisper, tiny_llm):
    return compose_model(tiny_whisper, tiny_llm, load_recipe(None, SETTINGS, {"encoder.window": "true_length"}))


@pytest.fixture(scope="module")
def tuned(follow, folder):
    follow("classification")
    return load_model(folder / "runs/labels", load_recipe(None, SETTINGS))


@pytest.mark.parametrize(("which", "steps"), [("tuned", False), ("untrained", True)])
def test_scoring_changes_no_answer_and_encodes_each_clip_once(request, dev, monkeypatch, which, steps):
    model, encoded, advanced = request.getfixturevalue(which), [], []
    plain = answers(model, dev, **{"decode.max_scored_labels": 0})
    encode, advance = model.encode, model.advance
    monkeypatch.setattr(model, "encode", lambda waves: encoded.extend(waves) or encode(waves))
    monkeypatch.setattr(model, "advance", lambda *inputs: advanced.append(1) or advance(*inputs))
    scored = answers(model, dev)
    assert [replace(answer, scores={}) for answer in scored] == plain
    assert all(answer.scores.keys() == {"one", "two", "three", "four"} for answer in scored)
    assert (len(encoded), bool(advanced)) == (len(dev), steps)


def test_windows_are_pooled_by_their_mean(untrained, folder):
    long = read_examples(folder / "long.json")[0]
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


def test_the_labels_and_the_positive_one_travel_with_the_export(follow, folder, dev):
    follow("detection")
    card = ModelInfo.load(folder / "runs/alarm/model")
    assert (card.labels, card.positive) == (["no", "yes"], "yes")
    recipe, task = fitted(dev[:1], card, task="detection")
    assert (recipe.labels, task.positive) == (("no", "yes"), "yes")
    other = fitted(dev, replace(card, task="classification", positive=None), target_field="label")[0]
    assert other.labels == ("four", "one", "three", "two")


@pytest.mark.parametrize("prompt", ["", "Which one is it?"])
def test_a_model_answers_the_phrasings_that_it_trained_on(tuned, dev, prompt):
    right = {example.id: example.row["label"] for example in dev}
    assert np.mean([answer.text == right[answer.id] for answer in answers(tuned, dev, prompt=prompt)]) >= 0.75


def test_phrasings_go_only_to_training_rows_without_a_prompt(untrained, folder):
    recipe, task = as_trained(load_recipe(None, SETTINGS, {"prompt": "A", "train.phrasings": ["B", ""]}), ModelInfo())
    splits = load_splits([folder / "train.json"], {"dev": folder / "dev.json"}, task, recipe, Checks())
    for example in splits.train[:8]:
        example.row["context"] = "Mine"
    teacher = Teacher(untrained, splits, task, recipe, fold=False)
    prompts = [lesson.request.prompt for lesson in teacher.corpus(Checks()).lessons]
    assert (set(prompts[:8]), set(prompts[8:])) == ({"Mine"}, {"A", "B", ""})
    assert {teacher.lesson(example).request.prompt for example in splits.held_out["dev"]} == {"A"}


def test_phrasings_that_could_not_be_learned_are_refused(folder, tiny_whisper, tiny_llm, tmp_path):
    options = {"task": "qa", "phrasings": [""], "out": tmp_path / "run"}
    options |= {split: folder / f"questions-{split}.json" for split in ("train", "dev")}
    with pytest.raises(UsageError, match="does not read prompts"):
        eartune.finetune(model=tiny_whisper, **options)
    with pytest.raises(UsageError, match="has its own prompt"):
        eartune.finetune(encoder=tiny_whisper, llm=tiny_llm, **options)


def test_training_rows_that_do_not_fit_are_named_or_skipped(short_whisper, folder):
    def corpus(change, **settings):
        recipe, task = as_trained(load_recipe(None, SETTINGS, settings), ModelInfo())
        splits = load_splits([folder / "dev.json"], {"dev": folder / "general.json"}, task, recipe, Checks())
        splits.train[2].row.update(change)
        return Teacher(load_model(short_whisper, recipe), splits, task, recipe, fold=False).corpus(Checks())

    with pytest.raises(EartuneError, match=r"(?s)dev\.json.*line 3.*do not fit"):
        corpus({"label": "one " * 500})
    assert len(corpus({"label": "one " * 500}, **{"data.skip_bad": True}).lessons) == 11
    with pytest.raises(EartuneError, match=r"dev\.json, line 3: Whisper has no language 'xx'"):
        corpus({"lang": "xx"})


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
