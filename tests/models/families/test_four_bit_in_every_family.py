import pytest
import torch
from adapting import adapted, backward, disturb, logits
from running import distance, load

from eartune.models.adapt.four_bit import full_precision
from eartune.models.adapt.parts import trainable


def test_four_bit_weights_train_and_merge_into_the_base(folder, model, tmp_path):
    pytest.importorskip("bitsandbytes")
    small = disturb(adapted(folder, llm_quantize=True)[0])
    assert bool(small.unpackable) == bool(model.unpackable), small.unpackable
    assert torch.uint8 in {parameter.dtype for parameter in small.parts()["llm"].parameters()}
    backward(small)
    assert all(parameter.grad.any() for parameter in trainable(small.parts()["llm"]).values())
    small.eval().export(tmp_path)
    with full_precision(small):
        assert distance(logits(load(tmp_path)), logits(small)) < 1e-4
