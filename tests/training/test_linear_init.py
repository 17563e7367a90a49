from dataclasses import replace

import pytest
import torch

from eartune.checkpoint.info import ModelInfo
from eartune.core.errors import EartuneError
from eartune.finetuning.examples import Teacher
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.loading import compose_model
from eartune.recipe.asking import as_trained
from eartune.recipe.load import load_recipe
from eartune.results.checks import Checks
from eartune.runs.splits import load_splits
from eartune.training.defaults import choose_parts, choose_schedule
from eartune.training.examples import TrainSet
from eartune.training.init.linear import linear_init

RECIPE = load_recipe(None, {"task": "classification", "dtype": "float32", "encoder.window": "true_length"})


@pytest.fixture(scope="module")
def model(tiny_whisper, tiny_llm):
    return compose_model(tiny_whisper, tiny_llm, RECIPE)


@pytest.fixture(scope="module")
def lessons(model, folder):
    recipe, task = as_trained(RECIPE, ModelInfo())
    splits = load_splits([folder / "train.json"], {"dev": folder / "dev.json"}, task, recipe, Checks())
    return list(map(Teacher(model, splits, task, recipe, fold=False).lesson, splits.train))


def corpus_of(model, lessons):
    return TrainSet(model, lessons, [len(lessons)], [None], vary_speed=False)


@torch.no_grad()
def test_unheard_clips_lean_towards_their_labels_embedding(model, lessons):
    audio_encoder, unheard = AudioEncoder(model), lessons[32:]
    words = sorted({lesson.target for lesson in lessons})
    embeddings = model.decoder.get_input_embeddings().weight[[model.processor.tokenize(f" {w}")[0] for w in words]]

    def nearest():
        heard = audio_encoder.encode([audio_encoder.fetch(lesson.request.audio[0]) for lesson in unheard])
        means = torch.stack([model.connect([clip]).mean(0) for clip in heard])
        return [words[index] for index in torch.cdist(means, embeddings).argmin(1)]

    expected = [lesson.target for lesson in unheard]
    assert nearest() != expected
    linear_init(model, corpus_of(model, lessons[:32]), audio_encoder)
    assert nearest() == expected


def test_it_is_given_only_where_the_audio_decides_among_a_few_answers(model, lessons):
    def chosen(lessons, acoustic=True, **settings):
        recipe = choose_parts(model, load_recipe(None, RECIPE.flat(), settings), acoustic, transcribes=False)
        return choose_schedule(model, corpus_of(model, lessons), recipe)

    distinct = [replace(lesson, target=str(index)) for index, lesson in enumerate(lessons)]
    asked_twice = lessons + [replace(lesson, target="no") for lesson in lessons]
    assert chosen(lessons).connector.head_start
    assert chosen(lessons).train.epochs < chosen(lessons, **{"connector.head_start": False}).train.epochs
    assert not any(
        each.connector.head_start for each in (chosen(distinct), chosen(asked_twice), chosen(lessons, False))
    )
    with pytest.raises(EartuneError, match="head_start is for a few answers"):
        chosen(distinct, **{"connector.head_start": True})
