import json
import shutil

import huggingface_hub
import pytest
import torch
from adapting import adapted, disturb, logits
from random_salm import save_salm
from running import distance, load, row_for, tone
from safetensors.torch import load_file
from tiny_families import edit_json, edit_tensors

from eartune.core.errors import EartuneError
from eartune.core.records import Request
from eartune.models.processor import AUDIO

V_PROJ = "llm.base_model.model.model.layers.0.self_attn.v_proj"


@pytest.fixture
def copy(tiny_salm, tmp_path):
    return shutil.copytree(tiny_salm, tmp_path / "copy")


@torch.no_grad()
def test_the_fixture_gives_nemos_prompt_embeddings_and_logits(shared):
    model = load(shared / "fixtures/nemo_salm_tiny/checkpoint")
    expected = load_file(shared / "fixtures/nemo_salm_tiny/expected.safetensors")
    waves = [expected[f"{clip}.audio"].flatten().to(model.compute.device) for clip in ("short", "long")]
    assert not model.unpackable
    for clip, wave, frames in zip(("short", "long"), waves, model.encode(waves), strict=True):
        row = row_for(model, wave, prompt="Transcribe: <|audio|>")
        ids = expected["prompt_ids"].flatten().tolist()
        at = ids.index(49152)
        assert row.prompt == ids[:at] + [AUDIO] * len(frames) + ids[at + 1 :]
        found = {
            "audio_embeds": model.connect([frames]),
            "next_token_logits": model.native_logits([row], [frames])[0, -1],
        }
        for name, tensor in found.items():
            error = (tensor.cpu() - expected[f"{clip}.{name}"]).abs().max()
            assert error < 1e-3, (clip, name)


def test_both_lora_dialects_hold_the_same_model_and_the_lora_counts(tiny_salm, copy, tmp_path):
    expected = logits(load(tiny_salm))
    assert distance(logits(load(save_salm(tmp_path / "automodel", "automodel"))), expected) < 1e-5
    edit_json(copy / "config.json", lambda config: config | {"lora": {"r": 4, "lora_alpha": 0}})
    assert distance(logits(load(copy)), expected) > 0.05


@pytest.mark.parametrize("dialect", ["peft", "automodel"])
@pytest.mark.parametrize("llm", ["lora", "full"])
def test_an_export_of_an_export_keeps_nemos_names_and_all_that_trained(tmp_path, dialect, llm):
    folder = base = save_salm(tmp_path / "base", dialect, torch.bfloat16)
    for generation in ("first", "second"):
        model = disturb(adapted(folder, encoder_train="lora", llm_train=llm)[0])
        model.export(folder := tmp_path / generation)
        assert distance(logits(load(folder)), logits(model)) < 1e-4
    assert load_file(folder / "model.safetensors").keys() == load_file(base / "model.safetensors").keys()


def test_an_llm_named_on_the_hub_is_fetched_without_weights_and_the_export_needs_no_hub(copy, tmp_path, monkeypatch):
    expected, hub = logits(load(copy)), (copy / "llm_backbone").rename(tmp_path / "hub")
    for file in list(copy.glob("tokenizer*")):
        file.rename(hub / file.name)
    edit_json(copy / "config.json", lambda config: config | {"pretrained_llm": "maker/llm"})

    def download(name, allow_patterns, ignore_patterns, **options):
        offered = ["config.json", "model.safetensors", "model-00001-of-00002.safetensors", "pytorch_model.bin"]
        asked = huggingface_hub.utils.filter_repo_objects(
            offered, allow_patterns=allow_patterns, ignore_patterns=ignore_patterns
        )
        assert (name, list(asked)) == ("maker/llm", ["config.json"])
        if not hub.is_dir():
            raise OSError("offline")
        return hub

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    load(copy).export(tmp_path / "export")
    shutil.rmtree(hub)
    assert distance(logits(load(tmp_path / "export")), expected) < 1e-5
    assert json.loads((tmp_path / "export/config.json").read_text())["pretrained_llm"] == "maker/llm"
    with pytest.raises(EartuneError, match=r"pretrained_llm: maker/llm is not a folder.*llm_backbone/"):
        load(copy)


def test_private_paths_do_not_reach_the_export(copy, tmp_path):
    private = dict.fromkeys(("pretrained_llm", "tokenizer_path"), str(tmp_path / "gone"))
    edit_json(copy / "config.json", lambda config: config | private)
    load(copy).export(tmp_path / "export")
    assert str(tmp_path) not in (tmp_path / "export/config.json").read_text()


@pytest.mark.parametrize(
    ("stored", "renamed", "message"),
    [
        ("perception.encoder.layers.1.self_attn.linear_out.weight", None, r"missing \(perception.encoder.*linear_out"),
        ("perception.preprocessor.featurizer.fb", None, r"missing \(perception.preprocessor.featurizer.fb"),
        ("embed_tokens.weight", None, "missing .*embed_tokens.weight"),
        (f"{V_PROJ}.lora_B.default.weight", None, "missing .*v_proj.lora_B"),
        (f"{V_PROJ}.base_layer.weight", None, "missing .*v_proj.weight"),
        ("perception.proj.bias", "perception.modality_adapter.bias", r"unused \(perception.modality_adapter.bias"),
    ],
)
def test_a_missing_or_unused_tensor_is_refused_by_nemos_name(copy, stored, renamed, message):
    def plant(tensors):
        taken = tensors.pop(stored)
        return tensors | ({renamed: taken} if renamed else {})

    edit_tensors(copy / "model.safetensors", plant)
    with pytest.raises(EartuneError, match=message):
        load(copy)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("perception.encoder.n_layers", 2, r"unused \(perception.encoder.layers.2"),
        ("perception.encoder.conv_kernel_size", 5, "another shape.*depthwise_conv"),
        ("perception.encoder.att_context_size", [70, 13], "att_context_size.0 is 70"),
        ("perception.preprocessor.exact_pad", True, "exact_pad is True"),
        ("perception.modality_adapter._target_", "nemo.QformerConnector", "QformerConnector"),
        ("lora.r", 8, "another shape.*lora_A"),
        ("lora", None, "unused.*lora_A"),
        ("prompt_format", "gemma", "prompt_format is 'gemma'"),
        ("prompt_format", "llama3", "tokenizer lacks <|eot_id|>"),
    ],
)
def test_a_config_that_we_would_compute_differently_is_refused(copy, key, value, message):
    def plant(config):
        *path, last = key.split(".")
        section = config
        for name in path:
            section = section[name]
        section[last] = value
        return config

    edit_json(copy / "config.json", plant)
    with pytest.raises(EartuneError, match=message):
        load(copy)


def test_a_system_prompt_needs_a_format_that_has_one(copy):
    request = Request("row", (), "Say.", system_prompt="Be brief.")
    with pytest.raises(EartuneError, match="no system turn"):
        load(copy).processor.row(request, [1600])
    edit_json(copy / "config.json", lambda config: config | {"prompt_format": "qwen3"})
    processor = load(copy).processor
    assert processor.tokenizer.decode([token for token in processor.row(request, [1600]).prompt if token != AUDIO]) == (
        "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nSay. <|im_end|>\n"
        "<|im_start|>assistant\n<think>\n\n</think>\n\n"
    )


@torch.no_grad()
def test_chunks_are_encoded_apart_and_a_tiny_tail_joins_the_last(copy):
    whole = load(copy)
    edit_json(copy / "config.json", lambda config: config | {"encoder_chunk_size_seconds": 0.5})
    chunked, wave = load(copy), torch.from_numpy(tone(16_300)).to(whole.compute.device)
    (found,) = chunked.encode([wave])
    assert distance(found, torch.cat(whole.encode([wave[:8_000], wave[8_000:]]))) < 1e-5
    assert chunked.processor.audio_tokens(len(wave)) == len(found)
