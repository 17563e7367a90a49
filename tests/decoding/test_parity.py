"""`require_exact` passes a sound decoder, and names a broken optimization."""

import json

import pytest
from running import decoder_for, requests_of

import eartune
from eartune.core.errors import EartuneError
from eartune.decoding import parity
from eartune.decoding.generation import Limits
from eartune.decoding.parity import require_exact
from eartune.decoding.search import GreedySearch
from eartune.models import pack
from eartune.models.encoder_cache import EncoderCache
from eartune.models.layers.kv_cache import Step
from eartune.models.layers.linear import LoRALinear, fast_layers
from eartune.models.loading import load_model
from eartune.recipe.load import load_recipe


@pytest.fixture
def verify(examples_of):
    def run(model, each=True):
        return require_exact(decoder_for(model, Limits(0, None)), requests_of(examples_of(0.5, 2, 1)), each=each)

    return run


def test_a_sound_decoder_passes_and_is_left_as_it_was(build, tiny_whisper, verify):
    for model in (build()[0], load_model(tiny_whisper, load_recipe(None, {"dtype": "float32"}))):
        # A checkpoint's own wishes, which the decoder ignores, are no difference.
        banned = [[token] for token in range(5, 200)]
        model.llm.generation_config.update(num_beams=2, min_new_tokens=9, bad_words_ids=banned, return_timestamps=True)
        before = model.shares_prefix, model.capturable, fast_layers(model)
        result = json.loads(json.dumps(verify(model)))
        assert [each["rate"] for each in result["optimizations"]] == [0] * (7 - len(result["not_in_use"]))
        assert (model.shares_prefix, model.capturable, fast_layers(model)) == before
    assert [each["name"] for each in verify(model, each=False)["optimizations"]] == [parity.ALL]


def believe_drafts(search, generation, proposed, best, real=GreedySearch.accept):
    real(search, generation, proposed, [*proposed, best[-1]])


def skip_update(layer, x, real=LoRALinear.forward):
    return real(layer, x) if layer.plain else layer.base_layer(x)


FAULTS = {
    parity.BATCHING: (Step, "attend_stored", lambda *given, real=Step.attend_stored: real(*given).roll(1, 0)),
    parity.PREFIX: (pack, "shared_prefix", lambda prompts, real=pack.shared_prefix: [5] * len(real(prompts))),
    parity.DRAFTS: (GreedySearch, "accept", believe_drafts),
    parity.CACHE: (EncoderCache, "put", lambda cache, key, frames, real=EncoderCache.put: real(cache, key, -frames)),
    parity.LAYERS: (LoRALinear, "forward", skip_update),
}


@pytest.fixture(params=["float32", "bfloat16"])
def confident(request, build):
    """Random weights find all tokens about as likely. A trained model's choices lie several nats apart, as these do."""
    model, _ = build({"dtype": request.param})
    assert model.compute.precision == request.param
    for name, weight in model.llm.named_parameters():
        if "lm_head" in name or "lora_B" in name:
            weight.data *= 8
    return model


def test_rounding_alone_fails_nothing(confident, verify):
    assert verify(confident, each=False)["passed"]


@pytest.mark.parametrize("name", FAULTS)
def test_a_broken_optimization_is_named(name, confident, verify, monkeypatch):
    monkeypatch.setattr(*FAULTS[name])
    with pytest.raises(EartuneError, match=f"writes: {name}. Row"):
        verify(confident, each=False)


def test_a_fault_is_found_where_all_logits_are_close(build, verify, monkeypatch):
    model, _ = build({"dtype": "bfloat16"})
    model.llm.get_output_embeddings().weight.data /= 8
    assert verify(model, each=False)["passed"]
    monkeypatch.setattr(*FAULTS[parity.DRAFTS])
    with pytest.raises(EartuneError, match="writes: drafts"):
        verify(model, each=False)


def test_a_fault_behind_a_tie_is_found(confident, examples_of, monkeypatch):
    """The first token has a twin that rounding may pick, and the fourth is wrong."""
    requests, decoder = requests_of(examples_of(0.5)), decoder_for(confident, Limits(0, None))
    (sound,) = decoder.backend.run(decoder.split(requests[0]))
    first, twin, llm = sound.tokens[0], sound.tokens[0] + 1, confident.llm
    for table in (llm.get_input_embeddings(), llm.get_output_embeddings()):
        table.weight.data[twin] = table.weight.data[first]

    def plant(wrong):
        def accept(search, generation, proposed, best):
            token = {0: twin, **wrong}.get(len(generation.tokens), best[0])
            generation.append(token)

        monkeypatch.setattr(GreedySearch, "accept", accept)

    plant({})
    (difference,) = require_exact(decoder, requests, each=False)["optimizations"][0]["differences"]
    assert difference["tie"]
    plant({3: sound.tokens[3] + 2})
    with pytest.raises(EartuneError, match="changes what this model writes"):
        require_exact(decoder, requests, each=False)


def test_eval_verifies_before_it_writes(finished, data, tmp_path, monkeypatch):
    checks = json.loads((finished / "report.json").read_text())["checks"]
    assert {check["code"]: check["status"] for check in checks}["optimizations"] == "passed"
    score = eartune.eval(finished, data["dev"], tmp_path / "sound.jsonl", verify=True)
    assert (score["verification"]["passed"], score["verification"]["rows"]) == (True, 16)
    monkeypatch.setattr(*FAULTS[parity.DRAFTS])
    with pytest.raises(EartuneError, match="drafts"):
        eartune.eval(finished, data["dev"], tmp_path / "broken.jsonl", verify=True, settings={"dtype": "float32"})
    assert not (tmp_path / "broken.jsonl").exists()
