from dataclasses import replace

import pytest
import torch

from eartune.checkpoint.info import ModelInfo
from eartune.core.errors import EartuneError
from eartune.finetuning.examples import ExampleBuilder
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
def examples(model, guide_files):
    recipe, task = as_trained(RECIPE, ModelInfo())
    splits = load_splits([guide_files / "train.json"], {"dev": guide_files / "dev.json"}, task, recipe, Checks())
    return list(map(ExampleBuilder(model, splits, task, recipe, fold=False).build, splits.train))


def train_set_of(model, examples):
    return TrainSet(model, examples, [len(examples)], [None], vary_speed=False)


@torch.no_grad()
def test_unseen_clips_lean_towards_their_labels_embedding(model, examples):
    encoder, unseen = AudioEncoder(model), examples[32:]
    words = sorted({example.target for example in examples})
    embeddings = model.decoder.get_input_embeddings().weight[[model.processor.tokenize(f" {w}")[0] for w in words]]

    def nearest():
        encoded = encoder.encode_clips(example.request.audio[0] for example in unseen)
        means = torch.stack([model.connect([clip]).mean(0) for clip in encoded])
        return [words[index] for index in torch.cdist(means, embeddings).argmin(1)]

    expected = [example.target for example in unseen]
    assert nearest() != expected
    linear_init(model, train_set_of(model, examples[:32]), encoder)
    assert nearest() == expected


def test_it_is_given_only_where_the_audio_decides_among_a_few_answers(model, examples):
    def chosen(examples, acoustic=True, **settings):
        recipe = choose_parts(model, load_recipe(None, RECIPE.flat(), settings), acoustic, transcribes=False)
        return choose_schedule(model, train_set_of(model, examples), recipe)

    distinct = [replace(example, target=str(index)) for index, example in enumerate(examples)]
    asked_twice = examples + [replace(example, target="no") for example in examples]
    assert chosen(examples).connector.head_start
    assert chosen(examples).train.epochs < chosen(examples, **{"connector.head_start": False}).train.epochs
    assert not any(
        each.connector.head_start for each in (chosen(distinct), chosen(asked_twice), chosen(examples, False))
    )
    with pytest.raises(EartuneError, match="head_start is for a few answers"):
        chosen(distinct, **{"connector.head_start": True})
