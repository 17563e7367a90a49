from dataclasses import replace

import pytest
import torch
from adapting import adapted, backward, disturb, moved, snapshot, train
from random_models import save_llm
from transformers import Qwen2MoeConfig

from eartune.checkpoint.families.registry import FAMILIES
from eartune.core.errors import EartuneError
from eartune.models.adapt.parts import adapt, trainable


@pytest.mark.parametrize(
    ("encoder", "llm"), [("frozen", "lora"), ("lora", "frozen"), ("full", "top"), ("frozen", "full")]
)
def test_frozen_tensors_keep_their_bits_and_the_others_move(tiny_salm, encoder, llm):
    settings = {"encoder_train": encoder, "llm_train": llm, "llm_top_layers": 1, "lora_targets": "q_proj"}
    model, recipe = adapted(tiny_salm, **settings)
    before = {name: snapshot(part) for name, part in model.parts().items()}
    train(model, recipe, 2)
    for name, mode in {"encoder": encoder, "connector": "full", "llm": llm}.items():
        part = model.parts()[name]
        # Batch norm's statistics are not parameters, so they never move.
        weights = {name for name, _ in part.named_parameters(remove_duplicate=False)}
        expected = {
            "frozen": set(),
            "lora": {name for name in weights if "q_proj.lora_" in name},
            "top": {name for name in weights if ".layers.1." in name},
            "full": weights,
        }[mode]
        assert moved(part, before[name]) == expected
        assert bool(expected) == (mode != "frozen")
        # Both the encoder and the LLM have a q_proj.
        assert any("lora_" in name for name in weights) == (mode == "lora")


def test_each_part_moves_at_its_own_rate(tiny_salm):
    rates = {"encoder": 1e-5, "connector": 1e-3, "llm": 1e-4}
    own = {f"{part}_lr": rate for part, rate in rates.items()}
    model, recipe = adapted(tiny_salm, encoder_train="full", llm_train="full", train_weight_decay=0, **own)
    before = {name: snapshot(part) for name, part in model.parts().items()}
    train(model, recipe, 1)
    for name, part in model.parts().items():
        # Adam's first step is the learning rate.
        step = max(float((tensor - before[name][key]).abs().max()) for key, tensor in part.state_dict().items())
        assert step == pytest.approx(rates[name], rel=0.05)


@pytest.mark.parametrize("mode", ["lora", "top", "full"])
def test_routers_and_routed_experts_stay_frozen(tiny_whisper, tmp_path, mode):
    sizes = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
    llm = save_llm(tmp_path, Qwen2MoeConfig, shared_expert_intermediate_size=32, **sizes)
    model, recipe = adapted(tiny_whisper, llm, llm_train=mode, llm_top_layers=1)
    before = snapshot(model.llm)
    train(model, recipe, 2)
    routing = {name for name in before if ".mlp.gate." in name or ".mlp.experts." in name}
    assert len(routing) >= 6
    assert not routing & moved(model.llm, before)
    for shared in ("shared_expert.up_proj", "self_attn.q_proj"):
        assert any(shared in name for name in moved(model.llm, before))


def test_a_family_can_spare_more_layers(tiny_salm, monkeypatch):
    model, recipe = adapted(tiny_salm, llm_train="frozen")
    monkeypatch.setitem(FAMILIES, "salm", replace(model.spec, never_trained=r"^model\.layers\.1\.mlp\."))
    adapt(model, recipe.replace({"llm.train": "top", "llm.top_layers": 1}))
    assert {name.split(".")[3] for name in trainable(model.llm)} == {
        "self_attn",
        "input_layernorm",
        "post_attention_layernorm",
    }


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lora_targets": "q_proj,v_porj"}, "'v_porj', which matches no layer. Did you mean 'v_proj'"),
        ({"lora_targets": "up_proj", "encoder_train": "lora"}, "matches nothing in FastConformer"),
        ({"llm_train": "frozen", "connector_train": False}, "every part is frozen"),
    ],
)
def test_a_policy_that_would_train_less_than_it_says_is_refused(tiny_salm, settings, message):
    with pytest.raises(EartuneError, match=message):
        adapted(tiny_salm, **settings)


def test_gradient_checkpointing_recomputes_and_gives_the_same_gradients(tiny_salm):
    gradients, passes = [], []
    for checkpointing in (False, True):
        model, recipe = adapted(tiny_salm, encoder_train="full", train_gradient_checkpointing=checkpointing)
        for layer in (model.encoder.parakeet.layers[0], model.decoder.layers[0]):
            layer.self_attn.register_forward_pre_hook(lambda *_, key=checkpointing: passes.append(key))
        backward(disturb(model), recipe)
        gradients.append({name: parameter.grad for name, parameter in trainable(model).items()})
    assert (passes.count(False), passes.count(True)) == (2, 4)
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)
