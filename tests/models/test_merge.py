import json
import weakref

import pytest
import torch
from adapting import adapted, disturb, logits
from random_models import save_llm
from running import distance, load
from safetensors.torch import load_file, save_file
from tiny_families import edit_tensors
from transformers import AutoModelForCausalLM, GPT2Config

from eartune.core.errors import EartuneError
from eartune.models.adapt.merge import WeightDelta, rewrite_checkpoint, stored_changes


def bits(tensor):
    return tensor.dtype, tensor.shape, bytes(tensor.reshape(-1).view(torch.uint8).numpy())


def assert_export_is_the_model(model, folder):
    model.export(folder)
    assert distance(logits(load(folder)), logits(model)) < 1e-4


def test_a_sharded_base_keeps_its_shards_and_every_untrained_bit(tiny_whisper, tmp_path):
    base = save_llm(tmp_path / "llm", dtype=torch.bfloat16)
    AutoModelForCausalLM.from_pretrained(base).save_pretrained(base, max_shard_size="60KB")
    (base / "model.safetensors").unlink(missing_ok=True)
    model = disturb(adapted(tiny_whisper, base, lora_targets="q_proj")[0])
    assert_export_is_the_model(model, tmp_path / "out")
    shards, size = list(base.glob("*.safetensors")), 0
    assert len(shards) > 2
    for shard in shards:
        before, after = load_file(shard), load_file(tmp_path / "out/llm" / shard.name)
        assert before.keys() == after.keys()
        assert all((bits(before[name]) == bits(after[name])) != ("q_proj" in name) for name in before)
        size += sum(tensor.nbytes for tensor in after.values())
    assert json.loads((tmp_path / "out/llm/model.safetensors.index.json").read_text())["metadata"]["total_size"] == size


def test_tensors_that_are_never_loaded_survive_bit_for_bit(tmp_path):
    unloaded = {
        "mtp.odd": torch.tensor([torch.nan, -0.0, torch.inf], dtype=torch.bfloat16),
        "mtp.count": torch.tensor(7),
        "mtp.mask": torch.tensor([True, False, True]),
        "mtp.small": torch.ones(3).to(torch.float8_e4m3fn),
        "mtp.empty": torch.zeros(0, 4),
    }
    save_file(unloaded | {"weight": torch.ones(3, dtype=torch.float16)}, tmp_path / "model.safetensors")
    update = {"weight": WeightDelta(lambda: torch.full((3,), 1e-5), is_update=True)}
    rewrite_checkpoint(tmp_path, tmp_path / "out", update, torch.float32)
    written = load_file(tmp_path / "out/model.safetensors")
    assert {name: bits(written[name]) for name in unloaded} == {name: bits(t) for name, t in unloaded.items()}
    assert written["weight"].tolist() == pytest.approx([1.00001] * 3, abs=1e-7)
    with pytest.raises(EartuneError, match="stored as F8_E4M3"):
        rewrite_checkpoint(tmp_path, tmp_path / "other", {"mtp.small": update["weight"]}, torch.float32)


def test_only_one_merged_tensor_exists_at_a_time(tmp_path):
    names, made, alive = [f"layers.{index}.weight" for index in range(8)], [], []
    save_file({name: torch.zeros(4) for name in names}, tmp_path / "model.safetensors")

    def compute():
        alive.append(sum(storage() is not None for storage in made))
        made.append(weakref.ref((tensor := torch.ones(4)).untyped_storage()))
        return tensor

    rewrite_checkpoint(tmp_path, tmp_path / "out", dict.fromkeys(names, WeightDelta(compute, False)), torch.float32)
    assert len(alive) == 8
    assert max(alive) <= 1


@pytest.mark.parametrize("mode", ["lora", "full"])
def test_gpt2s_transposed_layers_tied_head_and_bare_names(tiny_whisper, tmp_path, mode):
    base = save_llm(tmp_path / "llm", GPT2Config)
    edit_tensors(base / "model.safetensors", lambda old: {n.removeprefix("transformer."): t for n, t in old.items()})
    assert_export_is_the_model(disturb(adapted(tiny_whisper, base, llm_train=mode)[0]), tmp_path / "first")
    again = disturb(adapted(tmp_path / "first", llm_train=mode, encoder_train="lora")[0])
    assert_export_is_the_model(again, tmp_path / "second")
    names = load_file(tmp_path / "second/llm/model.safetensors").keys()
    assert names == load_file(base / "model.safetensors").keys()
    assert "wte.weight" in names


def test_a_tied_weight_that_is_stored_twice_changes_in_both_places(tiny_whisper, tmp_path):
    base = save_llm(tmp_path / "llm", tie_word_embeddings=True)
    edit_tensors(base / "model.safetensors", lambda t: t | {"lm_head.weight": t["model.embed_tokens.weight"].clone()})
    assert_export_is_the_model(disturb(adapted(tiny_whisper, base, llm_train="full")[0]), tmp_path / "out")
    written = load_file(tmp_path / "out/llm/model.safetensors")
    assert torch.equal(written["lm_head.weight"], written["model.embed_tokens.weight"])


def test_a_trained_tensor_with_no_place_in_the_base_is_refused(tiny_whisper, tiny_llm):
    model, _ = adapted(tiny_whisper, tiny_llm, llm_train="full")
    stored = load_file(tiny_llm / "model.safetensors").keys() - {"model.norm.weight"}
    with pytest.raises(EartuneError, match=r"model\.norm\.weight has no place"):
        stored_changes(model.llm, tiny_llm, stored)


def test_a_run_inside_the_base_folder_is_not_exported_with_it(tmp_path):
    (run := tmp_path / "base/runs/private").mkdir(parents=True)
    (run / "run.json").write_text("{}")
    save_file({"weight": torch.ones(1)}, tmp_path / "base/model.safetensors")
    rewrite_checkpoint(tmp_path / "base", tmp_path / "out", {}, torch.float32)
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["model.safetensors"]
