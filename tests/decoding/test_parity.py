"""`require_exact` passes a sound engine, and names a broken optimization."""

import json

import pytest
import torch
from eartune.tasks.requests import make_request

import eartune
from eartune.core.errors import EartuneError
from eartune.core.records import TRANSCRIBE
from eartune.decoding import parity as exactness
from eartune.decoding.backends.batcher import Batcher
from eartune.decoding.backends.builtin import BuiltinEngine
from eartune.decoding.generation import Limits
from eartune.decoding.parity import require_exact
from eartune.models import pack
from eartune.models.encoder_cache import EncoderCache
from eartune.models.layers.kv_cache import Step
from eartune.models.layers.linear import LoRALinear, fast_layers
from eartune.models.loading import load_model
from eartune.recipe.load import load_recipe


@pytest.fixture
def verify(examples_of):
    def run(model, each=True):
        requests = [make_request(example, TRANSCRIBE) for example in examples_of(0.5, 2, 1)]
        return require_exact(BuiltinEngine(model, Limits(0, None)), requests, each=each)

    return run


def test_a_sound_engine_passes_and_is_left_as_it_was(build, tiny_whisper, verify):
    for model in (build()[0], load_model(tiny_whisper, load_recipe(None, {"dtype": "float32"}))):
        # A checkpoint's own wishes, which the engine ignores, are no difference.
        banned = [[token] for token in range(5, 200)]
        model.llm.generation_config.update(num_beams=2, min_new_tokens=9, bad_words_ids=banned, return_timestamps=True)
        before = model.shares_prefix, model.capturable, fast_layers(model)
        result = json.loads(json.dumps(verify(model)))
        assert [each["rate"] for each in result["optimizations"]] == [0] * (7 - len(result["not_in_use"]))
        assert (model.shares_prefix, model.capturable, fast_layers(model)) == before
    assert [each["name"] for each in verify(model, each=False)["optimizations"]] == [exactness.ALL]


def believe_drafts(batcher, slots, guesses, chosen, real=Batcher._record):
    last = [[next(chosen) for _ in range(len(own) + 1)][-1] for own in guesses]
    real(
        batcher, slots, guesses, iter([token for own, end in zip(guesses, last, strict=True) for token in (*own, end)])
    )


def skip_update(layer, x, real=LoRALinear.forward):
    return real(layer, x) if layer.plain else layer.base_layer(x)


FAULTS = {
    exactness.BATCHING: (Step, "attend_stored", lambda *given, real=Step.attend_stored: real(*given).roll(1, 0)),
    exactness.PREFIX: (pack, "shared_prefix", lambda prompts, real=pack.shared_prefix: [5] * len(real(prompts))),
    exactness.DRAFTS: (Batcher, "_record", believe_drafts),
    exactness.CACHE: (EncoderCache, "put", lambda cache, key, frames, real=EncoderCache.put: real(cache, key, -frames)),
    exactness.LAYERS: (LoRALinear, "forward", skip_update),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_broken_optimization_is_named(name, build, verify, monkeypatch):
    model, _ = build()
    monkeypatch.setattr(*FAULTS[name])
    with pytest.raises(EartuneError, match=f"writes: {name}. Row"):
        verify(model, each=False)


def test_in_bfloat16_a_difference_is_a_rate(build, verify, monkeypatch):
    model, _ = build({"dtype": "bfloat16"})
    assert model.compute.dtype == torch.bfloat16
    monkeypatch.setattr(*FAULTS[exactness.DRAFTS])
    result = verify(model, each=False)
    assert result["passed"]
    assert result["optimizations"][0]["rate"] > 0
    assert "all together changed" in result["summary"]


def test_eval_verifies_before_it_writes(finished, data, tmp_path, monkeypatch):
    checks = json.loads((finished / "report.json").read_text())["checks"]
    assert "Optimizations" in [check["name"] for check in checks]
    score = eartune.eval(finished, data["dev"], tmp_path / "sound.jsonl", verify=True)
    assert (score["verification"]["passed"], score["verification"]["rows"]) == (True, 16)
    monkeypatch.setattr(*FAULTS[exactness.DRAFTS])
    with pytest.raises(EartuneError, match="drafts"):
        eartune.eval(finished, data["dev"], tmp_path / "broken.jsonl", verify=True, settings={"dtype": "float32"})
    assert not (tmp_path / "broken.jsonl").exists()
