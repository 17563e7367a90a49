import sys

import pytest
import torch
from adapting import adapted, backward, disturb, logits, train
from random_models import save_llm
from running import distance, load
from transformers import GPT2Config, Qwen3MoeConfig

from eartune.core.errors import EartuneError
from eartune.models.adapt.four_bit import full_precision
from eartune.models.adapt.parts import describe_parts
from eartune.models.device import Compute

pytest.importorskip("bitsandbytes")


@pytest.fixture(params=["salm", "whisper", "gpt2", "experts"])
def folders(request, tiny_salm, tiny_whisper, tmp_path):
    if request.param == "gpt2":
        return tiny_whisper, save_llm(tmp_path / "llm", GPT2Config)
    if request.param == "experts":
        sizes = {"num_experts": 4, "num_experts_per_tok": 4, "moe_intermediate_size": 64}
        return tiny_whisper, save_llm(tmp_path / "llm", Qwen3MoeConfig, **sizes)
    return (tiny_salm if request.param == "salm" else tiny_whisper,)


def layer_bytes(model):
    return sum(p.nbytes for name, p in model.decoder.named_parameters() if ".0." in name and "lora_" not in name)


def test_it_trains_on_four_bits_and_merges_into_the_full_precision_base(folders, tmp_path):
    plain, _ = adapted(*folders)
    model, recipe = adapted(*folders, llm_quantize=True, llm_lr=3e-3)
    assert not model.unpackable
    assert layer_bytes(model) < layer_bytes(plain) / 6
    assert describe_parts(model, recipe) == describe_parts(plain, recipe)
    assert 0.01 < distance(logits(model), logits(plain)) < 0.6
    with full_precision(model):
        assert distance(logits(model), logits(plain)) < 1e-5

    losses = train(model, recipe, 4)
    assert losses[-1] < 0.95 * losses[0]
    model.export(tmp_path / "export")
    exported = logits(load(tmp_path / "export"))
    with full_precision(model):
        assert distance(exported, logits(model)) < 1e-4
    assert distance(exported, logits(model)) > 0.01


def test_the_originals_stay_in_host_memory_when_the_device_has_no_room(tiny_salm, monkeypatch):
    expected = logits(disturb(adapted(tiny_salm)[0]))
    model = disturb(adapted(tiny_salm, llm_quantize=True)[0])
    monkeypatch.setattr(Compute, "free_bytes", lambda self: 0)
    with full_precision(model):
        assert {module.in_use.device.type for module in model.modules() if hasattr(module, "in_use")} == {"cpu"}
        assert distance(logits(model), expected) < 1e-5


def test_the_backward_pass_keeps_no_expanded_matrix(tiny_salm):
    def kept_matrices(quantize):
        shapes = []
        model, recipe = adapted(tiny_salm, llm_quantize=quantize, dtype="bfloat16")
        with torch.autograd.graph.saved_tensors_hooks(lambda t: (shapes.append(sorted(t.shape)), t)[1], lambda t: t):
            assert backward(model, recipe) > 0
        return shapes.count([64, 128])

    assert kept_matrices(True) == 0 < kept_matrices(False)


def test_four_bit_weights_cannot_be_opened(tiny_salm):
    with pytest.raises(EartuneError, match="4-bit weights cannot train"):
        adapted(tiny_salm, llm_quantize=True, llm_train="top")


def test_without_the_library_the_message_names_it(tiny_salm, monkeypatch):
    monkeypatch.setitem(sys.modules, "bitsandbytes.functional", None)
    with pytest.raises(EartuneError, match="pip install bitsandbytes"):
        adapted(tiny_salm, llm_quantize=True)
