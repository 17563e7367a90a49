import json
import os
import shutil
from collections import Counter

import pytest
from adapting import adapted
from tiny_families import BUILDERS, edit_json, edit_tensors
from sparse_checkpoint import save_sparse

import eartune
from eartune.core.errors import EartuneError
from eartune.models.adapt.parts import trainable


@pytest.fixture
def copy(tiny_salm, tmp_path):
    return shutil.copytree(tiny_salm, tmp_path / "copy")


@pytest.mark.parametrize("family", BUILDERS)
def test_headers_show_the_lora_candidates_that_training_uses(family, tmp_path):
    BUILDERS[family](folder := tmp_path / "model")
    found, (model, _) = eartune.inspect(folder), adapted(folder, lora_rank=32)
    assert (found["family"], found["passed"]) == (family, True), found["coverage"]
    wrapped = [name.split(".")[-4] for name in trainable(model.parts()["llm"]) if ".lora_A." in name]
    assert found["parts"]["llm"]["lora_candidates"] == Counter(wrapped)
    assert found["training_memory"][0]["trained"] == sum(each.numel() for each in trainable(model).values())


def test_a_67_gb_checkpoint_is_described_without_torch(tmp_path, cli):
    result = cli("inspect", save_sparse(tmp_path), "--json", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    found = json.loads(result.stdout)
    assert (result.returncode, round(found["bytes"] / 1e9)) == (0, 67)
    assert "eartune.checkpoint.inventory" in result.stderr
    assert "torch" not in result.stderr
    lora, four_bit, *_ = (plan["bytes"] for plan in found["training_memory"])
    assert 67e9 < lora < 69e9
    assert 18e9 < four_bit < 20e9


def test_a_config_that_disagrees_fails_the_command(copy, cli):
    edit_json(copy / "llm_backbone/config.json", lambda config: config | {"num_hidden_layers": 3, "hidden_size": 96})
    result = cli("inspect", copy)
    assert result.returncode == 1
    assert "failed  the llm's config has 3 layers, and its tensors have 2" in result.stdout
    assert "failed  the llm's config has width 96" in result.stdout


def test_a_tensor_under_another_name_is_found_twice(copy):
    lost = "perception.encoder.layers.1.norm_out.bias"
    edit_tensors(copy / "model.safetensors", lambda t: {"stray" if name == lost else name: t[name] for name in t})
    failed = [finding["detail"] for finding in eartune.inspect(copy)["coverage"] if not finding["holds"]]
    assert failed == ["stray belongs to no part", f"{lost} is missing"]


@pytest.mark.parametrize("size", [0, 100, 200_000])
def test_a_file_that_was_cut_short_is_refused(copy, size):
    os.truncate(copy / "model.safetensors", size)
    with pytest.raises(EartuneError, match="not a whole safetensors file"):
        eartune.inspect(copy)


def test_an_index_that_lists_an_absent_tensor_is_refused(copy):
    (copy / "model.safetensors").rename(copy / "one.safetensors")
    (copy / "model.safetensors.index.json").write_text('{"weight_map": {"llm.head": "one.safetensors"}}')
    with pytest.raises(EartuneError, match=r"lists llm\.head"):
        eartune.inspect(copy)
