"""An export may be published, so it holds no transcript and no local path."""

import shutil

import pytest
import tones

import eartune
from eartune import EartuneError
from eartune.core.files import read_json, write_json

SECRET = "Wilhelmina"


@pytest.fixture(scope="module")
def run(tiny_whisper, tiny_llm, tmp_path_factory):
    """Its bases are local, and name the folder that they were saved from."""
    folder = tmp_path_factory.mktemp("private")
    bases = {"encoder": shutil.copytree(tiny_whisper, folder / "ears"), "llm": shutil.copytree(tiny_llm, folder / "lm")}
    for file, key in (("config.json", "_name_or_path"), ("tokenizer_config.json", "name_or_path")):
        write_json(bases["llm"] / file, read_json(bases["llm"] / file) | {key: str(folder / "earlier")})
    sets = {
        name: tones.write_set(folder, name, size, seed, lambda word, rng: SECRET if word == "one" else word)
        for seed, (name, size) in enumerate({"train": 48, "dev": 8}.items())
    }
    eartune.finetune(**bases, **sets, out=folder / "run", settings=tones.QUICK)
    return folder / "run"


def leaks(folder, run):
    secrets = [SECRET.encode(), bytes(run.parent.parent)]
    return [file.name for file in folder.rglob("*") if file.is_file() and any(s in file.read_bytes() for s in secrets)]


@pytest.mark.parametrize("form", ["transformers", "adapter", "vllm", "average"])
def test_no_export_holds_a_transcript_or_a_local_path(form, run, tmp_path):
    if form == "average":
        eartune.average(run, tmp_path / "out")
    else:
        eartune.export(run, tmp_path / "out", format=form)
    assert leaks(tmp_path / "out", run) == [] and "dev.tuned.jsonl" in leaks(run, run)


def test_a_peft_adapter_names_no_local_base_and_still_finds_it(short_whisper, data, tmp_path, monkeypatch):
    base = shutil.copytree(short_whisper, tmp_path / "models/mine")
    settings = tones.QUICK | {"encoder.train": False, "llm.train": "lora"}
    eartune.finetune(model=base, train=data["train"], dev=data["dev"], out=tmp_path / "run", settings=settings)
    adapter = tmp_path / "shipped/adapter"
    assert eartune.export(tmp_path / "run", adapter, format="adapter")["peft"]
    assert leaks(adapter, tmp_path / "run") == []
    assert read_json(adapter / "adapter_config.json")["base_model_name_or_path"] is None
    clip = data["test"].parent / "audio/test-1.flac"
    here = eartune.transcribe(adapter, clip)
    monkeypatch.setenv("EARTUNE_CACHE", str(tmp_path / "another machine"))
    with pytest.raises(EartuneError, match="the model base is not there"):
        eartune.transcribe(adapter, clip)
    base.rename(tmp_path / "shipped/base")
    assert eartune.transcribe(adapter, clip) == here == eartune.transcribe(tmp_path / "run", clip)
