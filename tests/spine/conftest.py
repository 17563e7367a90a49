import numpy as np
import pytest
import tones
import torch

from eartune.audio.decode import write_audio
from eartune.core.records import AudioRef, Example
from eartune.models.adapt.parts import adapt, trainable
from eartune.models.loading import compose_model
from eartune.recipe.load import load_recipe
from eartune.training.defaults import choose_parts


@pytest.fixture(scope="session", autouse=True)
def exact_float32():
    """A GPU would otherwise round the convolutions' inputs to 10 bits."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.fixture
def build(tiny_whisper, tiny_llm):
    """A composed model whose adapters are not zero, and its recipe."""

    def make(settings=None, encoder=tiny_whisper, llm=tiny_llm):
        recipe = load_recipe(None, {"dtype": "float32", "connector.dropout": 0, "connector.jitter": 0}, settings)
        model = compose_model(encoder, llm, recipe)
        recipe = choose_parts(model, recipe, acoustic=True, transcribes=True)
        adapt(model, recipe)
        for name, parameter in trainable(model).items():
            if "lora_B" in name:
                torch.nn.init.normal_(parameter, std=0.02)
        with model.compute.autocast():
            model.update_padding_memory([0.1 * torch.randn(16_000, device=model.compute.device)], step=0)
        return model, recipe

    return make


@pytest.fixture
def examples_of(tmp_path):
    def make(*seconds):
        rng, examples = np.random.default_rng(0), []
        for index, length in enumerate(seconds):
            words = list(rng.choice(list(tones.PITCHES), 1 + index % 3))
            write_audio(path := tmp_path / f"{index}.wav", tones.speak(words, rng, length / len(words)))
            examples.append(Example(str(index), (AudioRef(str(path)),), {"text": " ".join(words)}))
        return examples

    return make
