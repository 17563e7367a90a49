"""A checkpoint loads whole or not at all."""

import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import eartune
from eartune import EartuneError
from eartune.core.files import read_json, write_json


@pytest.mark.parametrize("file", ["llm/model", "encoder/model", "connector", "memory"])
def test_a_renamed_tensor_is_refused_by_name(finished, data, tmp_path, file):
    model = shutil.copytree(finished / "model", tmp_path / "model")
    tensors = load_file(finished / f"model/{file}.safetensors")
    name = sorted(tensors)[-1]
    tensors["renamed"] = tensors.pop(name)
    save_file(tensors, model / f"{file}.safetensors", {"format": "pt"})
    with pytest.raises(EartuneError, match=rf"1 missing \({name}\); 1 unused \(\S*renamed\)"):
        eartune.transcribe(model, data["test"].parent / "audio/test-0.flac")


@pytest.mark.parametrize(
    ("change", "message"), [({"encoder_layers": 3}, "missing"), ({"encoder_ffn_dim": 64}, "shape")]
)
def test_a_config_for_another_encoder_is_refused(job, tmp_path, change, message):
    encoder = shutil.copytree(job["encoder"], tmp_path / "encoder")
    write_json(encoder / "config.json", read_json(encoder / "config.json") | change)
    with pytest.raises(EartuneError, match=rf"{message}.*encoder\.layers"):
        eartune.finetune(**job | {"encoder": encoder}, out=tmp_path / "run")


def test_pickled_weights_are_never_loaded(job, tmp_path):
    llm = shutil.copytree(job["llm"], tmp_path / "llm")
    torch.save(load_file(job["llm"] / "model.safetensors"), llm / "pytorch_model.bin")
    (llm / "model.safetensors").unlink()
    with pytest.raises(EartuneError, match="safetensors"):
        eartune.finetune(**job | {"llm": llm}, out=tmp_path / "run")


def test_the_architecture_cannot_be_restated(finished, data):
    with pytest.raises(EartuneError, match=r"encoder\.window is memory in this checkpoint"):
        eartune.transcribe(finished, data["test"].parent / "audio/test-0.flac", settings={"encoder.window": "padded"})
