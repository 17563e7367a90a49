import pytest
import torch
from adapting import adapted, disturb, logits
from safetensors.torch import load_file, save_file

from eartune.core.errors import EartuneError
from eartune.core.files import read_json
from eartune.models.adapt.averaging import load_blend
from eartune.models.adapt.merge import merged_state
from eartune.models.adapt.parts import trainable


def test_a_mean_is_that_of_the_merged_weights_and_not_of_the_factors(tiny_whisper, tmp_path):
    model, _ = adapted(tiny_whisper, encoder_train="full")
    weights, merged = {tmp_path / name: weight for name, weight in {"a": 0.2, "b": 0.3, "c": 0.5}.items()}, {}
    for file in weights:
        save_file({name: tensor.detach() for name, tensor in trainable(disturb(model)).items()}, file)
        merged[file] = {name: tensor.clone() for name, tensor in merged_state(model).items()}
    last = logits(model)

    def distance():
        state = merged_state(model)
        return max((state[n] - sum(s * merged[f][n] for f, s in weights.items())).abs().max() for n in state)

    stored = {file: load_file(file) for file in weights}
    for name, tensor in trainable(model).items():
        tensor.data = sum(weight * stored[file][name] for file, weight in weights.items())
    assert distance() > 1e-3
    load_blend(trainable(model), weights)
    assert distance() < 1e-5
    load_blend(trainable(model), {tmp_path / "c": 1.0})
    assert torch.equal(logits(model), last)

    save_file(dict(list(stored[tmp_path / "a"].items())[1:]), tmp_path / "a")
    with pytest.raises(EartuneError, match="1 unused"):
        load_blend(trainable(model), weights)


def test_peft_is_told_the_rank_of_a_mean(tiny_whisper, tmp_path):
    from peft import PeftModel
    from transformers import WhisperForConditionalGeneration

    from eartune.checkpoint.base_ref import BaseRef
    from eartune.models.adapt.adapter import write_adapter

    model, recipe = adapted(tiny_whisper, encoder_train="frozen")
    for name in "ab":
        save_file({key: tensor.detach() for key, tensor in trainable(disturb(model)).items()}, tmp_path / name)
    load_blend(trainable(model), {tmp_path / "a": 0.5, tmp_path / "b": 0.5})
    save_file({key: tensor.detach() for key, tensor in trainable(model).items()}, tmp_path / "mean")
    write_adapter(tmp_path / "mean", tiny_whisper, [BaseRef.of(tiny_whisper)], recipe, tmp_path / "adapter")
    assert read_json(tmp_path / "adapter/adapter_config.json")["r"] == 8
    theirs = PeftModel.from_pretrained(
        WhisperForConditionalGeneration.from_pretrained(tiny_whisper), tmp_path / "adapter"
    )
    torch.testing.assert_close(theirs.merge_and_unload().float().state_dict(), merged_state(model.whisper))
