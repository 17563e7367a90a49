import json
import os

from random_salm import save_salm
from sparse_checkpoint import save_sparse
from tiny_families import edit_json


def test_a_67_gb_checkpoint_is_described_without_torch(tmp_path, cli):
    result = cli("inspect", save_sparse(tmp_path), "--json", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    found = json.loads(result.stdout)
    assert (result.returncode, round(found["bytes"] / 1e9)) == (0, 67)
    assert "eartune.checkpoint.inventory" in result.stderr
    assert "torch" not in result.stderr
    lora, four_bit, *_ = (plan["bytes"] for plan in found["training_memory"])
    assert 67e9 < lora < 69e9
    assert 18e9 < four_bit < 20e9


def test_a_config_that_disagrees_fails_the_command(tmp_path, cli):
    folder = save_salm(tmp_path)
    edit_json(folder / "llm_backbone/config.json", lambda config: config | {"num_hidden_layers": 3, "hidden_size": 96})
    result = cli("inspect", folder)
    assert result.returncode == 1
    assert "failed  the llm's config has 3 layers, and its tensors have 2" in result.stdout
    assert "failed  the llm's config has width 96" in result.stdout
