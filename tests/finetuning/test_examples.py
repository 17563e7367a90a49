import pytest

import eartune
from eartune.checkpoint.info import ModelInfo
from eartune.core.errors import EartuneError, UsageError
from eartune.finetuning.examples import ExampleBuilder
from eartune.models.loading import compose_model, load_model
from eartune.recipe.asking import as_trained
from eartune.recipe.load import load_recipe
from eartune.results.checks import Checks
from eartune.runs.splits import load_splits

SETTINGS = {"task": "classification", "dtype": "float32", "decode.tokens_per_second": 0.1}


@pytest.fixture(scope="module")
def untrained(tiny_whisper, tiny_llm):
    return compose_model(tiny_whisper, tiny_llm, load_recipe(None, SETTINGS, {"encoder.window": "true_length"}))


def test_phrasings_go_only_to_training_rows_without_a_prompt(untrained, guide_files):
    recipe, task = as_trained(load_recipe(None, SETTINGS, {"prompt": "A", "train.phrasings": ["B", ""]}), ModelInfo())
    splits = load_splits([guide_files / "train.json"], {"dev": guide_files / "dev.json"}, task, recipe, Checks())
    for example in splits.train[:8]:
        example.row["context"] = "Mine"
    builder = ExampleBuilder(untrained, splits, task, recipe, fold=False)
    prompts = [example.request.prompt for example in builder.train_set(Checks()).examples]
    assert (set(prompts[:8]), set(prompts[8:])) == ({"Mine"}, {"A", "B", ""})
    assert {builder.build(example).request.prompt for example in splits.held_out["dev"]} == {"A"}


def test_phrasings_that_could_not_be_learned_are_refused(guide_files, tiny_whisper, tiny_llm, tmp_path):
    options = {"task": "qa", "phrasings": [""], "out": tmp_path / "run"}
    options |= {split: guide_files / f"questions-{split}.json" for split in ("train", "dev")}
    with pytest.raises(UsageError, match="does not read prompts"):
        eartune.finetune(model=tiny_whisper, **options)
    with pytest.raises(UsageError, match="has its own prompt"):
        eartune.finetune(encoder=tiny_whisper, llm=tiny_llm, **options)


def test_training_rows_that_do_not_fit_are_named_or_skipped(short_whisper, guide_files):
    def train_set(change, **settings):
        recipe, task = as_trained(load_recipe(None, SETTINGS, settings), ModelInfo())
        splits = load_splits([guide_files / "dev.json"], {"dev": guide_files / "general.json"}, task, recipe, Checks())
        splits.train[2].row.update(change)
        return ExampleBuilder(load_model(short_whisper, recipe), splits, task, recipe, fold=False).train_set(Checks())

    with pytest.raises(EartuneError, match=r"(?s)dev\.json.*line 3.*do not fit"):
        train_set({"label": "one " * 500})
    assert len(train_set({"label": "one " * 500}, **{"data.skip_bad": True}).examples) == 11
    with pytest.raises(EartuneError, match=r"dev\.json, line 3: Whisper has no language 'xx'"):
        train_set({"lang": "xx"})
