import json
import shutil

import huggingface_hub
import peft
import pytest
import tones
import torch
from adapting import adapted, disturb, logits
from random_salm import save_salm
from running import distance, load
from safetensors.torch import load_file
from tiny_families import edit_json, edit_tensors
from transformers import WhisperForConditionalGeneration
from typer.testing import CliRunner

import eartune
from eartune.cli.main import build_app
from eartune.core.errors import EartuneError, UsageError
from eartune.models.adapt.merge import WeightDelta, rewrite_checkpoint

COMMIT = "0123456789abcdef0123456789abcdef01234567"


@pytest.fixture(scope="module")
def finetune(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tones")
    data = {"train": tones.write_set(folder, "train", 32, 0), "dev": tones.write_set(folder, "dev", 8, 1)}

    def run(settings=None, **bases):
        out = tmp_path_factory.mktemp("run")
        quick = tones.QUICK | {"train.epochs": 8, "train.evaluations": 1, "lora.rank": 8, "lora.alpha": 24}
        report = eartune.finetune(**data, **bases, out=out, settings=quick | (settings or {}))
        assert report["verdict"]["exported"]
        return out

    return run


@pytest.fixture(scope="module")
def snapshot(tiny_whisper, tmp_path_factory):
    """A Whisper where the Hub's cache would have it. It rules out a word that training has to allow again."""
    folder = shutil.copytree(tiny_whisper, tmp_path_factory.mktemp("hub") / "models--maker--ears/snapshots" / COMMIT)
    # End of text starts as a row of zeros, which no LoRA could make likely.
    table, rows = "model.decoder.embed_tokens.weight", torch.Generator().manual_seed(0)
    edit_tensors(folder / "model.safetensors", lambda t: t | {table: 0.3 * torch.randn(t[table].shape, generator=rows)})
    banned = load(folder).processor.tokenize(" two")
    edit_json(folder / "generation_config.json", lambda c: c | {"suppress_tokens": c["suppress_tokens"] + banned})
    return folder


@pytest.fixture(scope="module")
def whisper_run(finetune, snapshot):
    return finetune({"encoder.train": "lora", "encoder.lr": 3e-3, "llm.lr": 2e-3, "train.epochs": 14}, model=snapshot)


@pytest.fixture(scope="module")
def composed_run(finetune, tiny_whisper, tiny_llm):
    return finetune(encoder=tiny_whisper, llm=tiny_llm)


@pytest.fixture
def four_bit_inputs(tmp_path):
    """Normalizing each band over time would erase a steady tone."""
    pytest.importorskip("bitsandbytes")
    folder = save_salm(tmp_path / "salm")
    config = json.loads((folder / "config.json").read_text())
    config["perception"]["preprocessor"]["normalize"] = None
    (folder / "config.json").write_text(json.dumps(config))
    return {"model": folder, "settings": {"llm.quantize": True, "encoder.train": "frozen", "llm.lr": 3e-3}}


@pytest.fixture
def adapter(whisper_run, snapshot, tmp_path, monkeypatch):
    def download(name, revision, **options):
        assert (name, revision) == ("maker/ears", COMMIT)
        return snapshot

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert eartune.export(whisper_run, tmp_path / "adapter", format="adapter")["peft"]
    return tmp_path / "adapter"


def test_a_lora_adapter_pins_the_hub_commit_and_loads_in_peft(whisper_run, adapter, snapshot):
    config = json.loads((adapter / "adapter_config.json").read_text())
    assert (config["base_model_name_or_path"], config["revision"]) == ("maker/ears", COMMIT)
    assert not [file for file in adapter.iterdir() if b"snapshots" in file.read_bytes()]
    assert all(".lora_" in name for name in load_file(adapter / "adapter_model.safetensors"))
    merged = peft.PeftModel.from_pretrained(WhisperForConditionalGeneration.from_pretrained(snapshot), adapter)
    expected = WhisperForConditionalGeneration.from_pretrained(whisper_run / "model").state_dict()
    torch.testing.assert_close(merged.merge_and_unload().state_dict(), expected)


def test_an_adapter_is_the_runs_model_with_its_info_and_its_allowed_words(whisper_run, adapter, snapshot):
    model, whole, base = load(adapter), load(whisper_run), load(snapshot)
    assert distance(logits(model), logits(whole)) < 1e-4 < 0.1 < distance(logits(model), logits(base))
    assert model.info == whole.info
    banned = [each.llm.generation_config.suppress_tokens for each in (model, whole, base)]
    assert banned[0] == banned[1] != banned[2]


def test_training_on_from_an_adapter_exports_both_trainings(adapter, tmp_path):
    model = disturb(adapted(adapter, lora_targets="q_proj")[0])
    model.export(tmp_path / "both")
    assert distance(logits(load(tmp_path / "both")), logits(model)) < 1e-4


def test_a_new_connector_goes_into_the_adapter_which_peft_is_then_not_offered(composed_run, tmp_path):
    command = ["export", str(composed_run), "--format", "adapter", "--out", str(tmp_path / "adapter"), "--json"]
    result = CliRunner().invoke(build_app(), command)
    assert json.loads(result.stdout)["peft"] is False
    assert not (tmp_path / "adapter/adapter_config.json").exists()
    model = load(tmp_path / "adapter")
    assert not model.untrained
    assert distance(logits(model), logits(load(composed_run))) < 1e-4


def test_an_adapter_refuses_a_base_that_differs_or_is_gone(composed_run, tiny_llm, tmp_path):
    eartune.export(composed_run, folder := tmp_path / "adapter", format="adapter")

    def move_llm(stored):
        stored["bases"][1]["name"] = str(tmp_path / "llm")
        return stored

    edit_json(folder / "eartune_adapter.json", move_llm)
    with pytest.raises(EartuneError, match="is not there"):
        load(folder)
    shutil.copytree(tiny_llm, tmp_path / "llm")
    assert load(folder).family == "composed"
    edit_tensors(tmp_path / "llm/model.safetensors", lambda t: t | {"model.norm.weight": t["model.norm.weight"] * 1.01})
    with pytest.raises(EartuneError, match="is not the base that this adapter was trained on"):
        load(folder)


def test_a_damaged_or_newer_adapter_is_refused(adapter):
    edit_tensors(adapter / "adapter_model.safetensors", lambda t: {n.replace("fc1", "fc9"): t[n] for n in t})
    with pytest.raises(EartuneError, match=r"unused .*fc9"):
        load(adapter)
    edit_json(adapter / "eartune_adapter.json", lambda stored: stored | {"format_version": 2})
    with pytest.raises(EartuneError, match="format_version"):
        load(adapter)


def test_whole_exports_go_only_to_a_new_folder_and_in_the_bases_layout(whisper_run, tmp_path):
    eartune.export(whisper_run, out := tmp_path / "out", format="transformers")
    assert (out / "model.safetensors").read_bytes() == (whisper_run / "model/model.safetensors").read_bytes()
    for arguments, form, message in [
        ((whisper_run, out), "adapter", "not overwritten"),
        ((whisper_run, whisper_run / "model/inner"), "transformers", "not overwritten"),
        ((whisper_run, tmp_path / "new"), "nemo", "not in NeMo's layout"),
        ((out, tmp_path / "new"), "adapter", "not a finished run"),
    ]:
        with pytest.raises(EartuneError, match=message):
            eartune.export(*arguments, format=form)
    with pytest.raises(UsageError, match="Did you mean 'adapter'"):
        eartune.export(whisper_run, tmp_path / "new", format="adaptor")
    assert list(tmp_path.iterdir()) == [out]


def test_a_four_bit_run_is_scored_and_exported_at_full_precision(finetune, four_bit_inputs, tmp_path):
    run = finetune(**four_bit_inputs)
    checks = {check["name"]: check["status"] for check in json.loads((run / "report.json").read_text())["checks"]}
    assert checks["Export"] == "passed"
    assert "4-bit training" in checks
    eartune.export(run, tmp_path / "nemo", format="nemo")
    eartune.export(run, tmp_path / "adapter", format="adapter")
    assert distance(logits(load(tmp_path / "adapter")), logits(load(tmp_path / "nemo"))) < 1e-4
    with pytest.raises(EartuneError, match="Use --format nemo"):
        eartune.export(run, tmp_path / "other", format="transformers")


def test_a_four_bit_run_discards_an_export_that_is_slightly_off(finetune, four_bit_inputs, monkeypatch):
    def merge_too_little(base, folder, changed, dtype):
        scaled = {name: WeightDelta(lambda c=c: 0.95 * c.tensor(), True) for name, c in changed.items() if c.is_update}
        rewrite_checkpoint(base, folder, changed | scaled, dtype)

    monkeypatch.setattr("eartune.models.families.salm.rewrite_checkpoint", merge_too_little)
    with pytest.raises(EartuneError, match="the export is not the model that was trained"):
        finetune(**four_bit_inputs)
