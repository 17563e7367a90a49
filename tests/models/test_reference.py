"""What `model.reference()` does in the middle of training. Every family's logits are checked in `families/`."""

import pytest
import torch
from adapting import WAVES, adapted, disturb, logits, moved, snapshot

from eartune.training.backward import enter_training


def test_dropout_is_off_inside_and_on_again_afterwards(tiny_salm):
    model, _ = adapted(tiny_salm, connector_train=False, lora_dropout=0.5)
    enter_training(model)
    modes = {name: module.training for name, module in model.named_modules()}
    with model.reference():
        assert not torch.is_grad_enabled()
        assert not any(module.training for module in model.modules())
    assert {name: module.training for name, module in model.named_modules()} == modes


def test_autocast_does_not_hand_one_model_the_others_weights(tiny_salm, tmp_path):
    """It keeps the bfloat16 copy of each trained weight until its outermost block ends."""
    model, _ = adapted(tiny_salm, dtype="bfloat16", llm_train="full")
    model.save_reference(tmp_path / "base.safetensors")
    base, own = logits(model), logits(disturb(model))
    with model.compute.autocast():
        assert torch.equal(logits(model), own)
        with model.reference():
            assert torch.equal(logits(model), base)
        assert torch.equal(logits(model), own)


def test_whispers_padding_memory_returns_with_its_encoder(tiny_whisper, tmp_path):
    model, _ = adapted(tiny_whisper, encoder_train="lora")
    waves = [torch.from_numpy(wave).to(model.compute.device) for wave in WAVES]
    model.update_padding_memory(waves, step=0)
    model.save_reference(tmp_path / "base.safetensors")
    before = snapshot(model.encoder.memory)
    disturb(model).update_padding_memory(waves, step=10)
    with model.reference():
        assert not moved(model.encoder.memory, before)
    assert moved(model.encoder.memory, before) == {"keys", "values", "output"}


def test_weights_that_train_in_place_need_to_have_been_saved(tiny_salm):
    model, _ = adapted(tiny_salm)
    with pytest.raises(RuntimeError, match="call save_reference"), model.reference():
        pass
