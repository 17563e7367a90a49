"""Which labels take the base's style."""

from types import SimpleNamespace

import pytest
from running import load, recipe_with

from eartune.core.records import TRANSCRIBE, Request
from eartune.finetuning.style import in_style_of_base
from eartune.tasks.registry import get_task
from eartune.training.examples import TrainExample, TrainSet

# Two blended sets, of which the second has a style of its own. The base's reading follows each label.
PLAIN = {"yes we did": "Yes, we did.", "go to paris": "Go to Paris!"}
STYLED = {"no thanks": "No, thanks.", "Stop.": "Stop!"}


@pytest.fixture(scope="module")
def taught(short_whisper):
    model, readings = load(short_whisper), PLAIN | STYLED
    examples = [TrainExample(Request("", (), TRANSCRIBE, language="en"), label, (8000,), "") for label in readings]

    def predict(labels, *_):
        return [{"pred_text": readings[label]} for label in labels]

    def targets(settings, task):
        recipe = recipe_with({"keep.enabled": True} | settings)
        base = SimpleNamespace(model=model, task=task, recipe=recipe, predict=predict)
        train_set = TrainSet(model, examples, [2, 2], [None, None], vary_speed=False)
        styled = in_style_of_base(base, SimpleNamespace(train=list(readings)), train_set, None)
        return [each.target for each in styled.examples]

    return targets


def test_only_a_set_with_no_style_of_its_own_takes_the_bases(taught):
    assert taught({}, get_task("asr")) == [*PLAIN.values(), *STYLED]


@pytest.mark.parametrize(
    ("settings", "task", "normalizer"),
    [
        ({"data.as_written": True}, "asr", None),
        ({"keep.enabled": False}, "asr", None),
        ({}, "asr", "none"),
        ({}, "translation", None),
    ],
)
def test_otherwise_labels_are_learned_as_written(taught, settings, task, normalizer):
    assert taught(settings, get_task(task, normalizer=normalizer)) == [*PLAIN, *STYLED]
