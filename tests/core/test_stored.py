"""What a released eartune stored opens, resumes and gives the same text.

`fixtures/format-1.tar.xz` was written by commit 82afd76, from tiny random models and synthetic tones. Its own folder's
path is replaced by <ROOT> in it, and lock files and TensorBoard's events are left out.
"""

import tarfile
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import eartune
from eartune import EartuneError
from eartune.core.files import read_json, write_json
from eartune.decoding.decoder import Decoder
from eartune.evaluation.predict import Predictor
from eartune.results.store import load_predictions
from eartune.runs.run import Run

SETTINGS = {"llm.lr": 1e-2, "connector.lr": 3e-3, "train.epochs": 40, "train.evaluations": 2, "dtype": "float32"}
SETTINGS |= {"device": "cpu", "lora.rank": 4, "connector.frames_per_token": 4}
JOB = {"train": "train.json", "dev": "dev.json", "encoder": "whisper", "llm": "llm", "settings": SETTINGS}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    with tarfile.open(Path(__file__).with_name("fixtures") / "format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for file in tmp_path.rglob("*.json*"):
        file.write_bytes(file.read_bytes().replace(b"<ROOT>", tmp_path.as_posix().encode()))
    monkeypatch.chdir(tmp_path)


def texts(file):
    return [row["pred_text"] for row in load_predictions(Path(file))]


def edit(file, change):
    content = read_json(file)
    change(content)
    write_json(file, content)


def test_a_finished_run_is_recognised_and_not_changed():
    before = {file: file.read_bytes() for file in Path("finished").rglob("*") if file.is_file()}
    report = eartune.finetune(**JOB, out="finished")
    assert report["dev"] == read_json("finished/report.json")["dev"]
    assert {"audio_leaks", "held_out_sets", "export"} <= {check["code"] for check in report["checks"]}
    assert all(file.read_bytes() == content for file, content in before.items())


def test_every_verb_that_takes_a_run_takes_a_stored_one():
    assert eartune.report("finished")["verdict"]["exported"]
    assert eartune.diagnose("finished")["dev"]["value"] == 0
    assert eartune.average("finished", "mean")["dev"]["tuned"]["value"] == 0
    eartune.export("finished", "again", format="adapter")
    old, new = (load_file(f"{folder}/trained.safetensors") for folder in ("adapter", "again"))
    assert old.keys() == new.keys() and all(torch.equal(old[name], new[name]) for name in old)


@pytest.mark.parametrize(("model", "expected"), [("finished", "whole"), ("adapter", "whole"), ("probe", "probe")])
def test_a_stored_model_gives_the_same_text(model, expected):
    eartune.eval(model, "dev.json", "new.jsonl")
    assert texts("new.jsonl") == texts(f"{expected}.jsonl") and len(set(texts("new.jsonl"))) == 4


def test_an_interrupted_run_resumes_to_the_finished_one(capsys):
    baseline = Path("interrupted/predictions/dev.baseline.jsonl").stat().st_mtime_ns
    report = eartune.finetune(**JOB | {"settings": SETTINGS | {"decode.rows": 2}}, out="interrupted")
    assert "Resuming after step 106 of 160" in capsys.readouterr().err
    assert Path("interrupted/predictions/dev.baseline.jsonl").stat().st_mtime_ns == baseline
    assert report["fingerprint"] == read_json("finished/report.json")["fingerprint"]
    assert texts("interrupted/predictions/dev.tuned.jsonl") == texts("finished/predictions/dev.tuned.jsonl")
    whole, resumed = (load_file(f"{run}/checkpoints/step-160.safetensors") for run in ("finished", "interrupted"))
    # Another processor may round otherwise than the one that made the fixture.
    torch.testing.assert_close(resumed, whole, atol=2e-3, rtol=0)


@pytest.mark.parametrize("change", [{"lora.rank": 8}, {"train.epochs": None}, {"lora.dropout": 0.1}])
def test_a_stored_run_still_refuses_other_settings(change):
    with pytest.raises(EartuneError, match=f"different {next(iter(change))}"):
        eartune.finetune(**JOB | {"settings": SETTINGS | change}, out="interrupted")


def test_finished_predictions_are_reused_and_other_ones_refused(monkeypatch):
    monkeypatch.setattr(Predictor, "load", None)
    assert eartune.eval("finished", "dev.json", "whole.jsonl", settings={"decode.rows": 4})["value"] == 0
    with pytest.raises(EartuneError, match="made with another model"):
        eartune.eval("finished", "dev.json", "whole.jsonl", prompt="Another.", settings={"decode.rows": 4})


def test_stopped_predictions_resume(monkeypatch):
    asked, split = [], Decoder.split
    monkeypatch.setattr(Decoder, "split", lambda self, request: asked.append(request.id) or split(self, request))
    eartune.eval("finished", "dev.json", "stopped.jsonl", settings={"decode.rows": 2})
    assert len(asked) == 5 and texts("stopped.jsonl") == texts("whole.jsonl")


def test_a_folder_of_synth_resumes():
    options = {"out": "synthesized", "texts": "lines.txt", "text_only": True, "language": "en"}
    assert eartune.synth(**options)["lines"] == 2
    with pytest.raises(EartuneError, match="different seed"):
        eartune.synth(**options, seed=1)


def test_what_was_added_within_format_1_may_be_missing():
    def strip(report):
        for name in ("probe", "vocabulary", "diagnosis", "prompts", "plan"):
            del report[name]
        del report["curves"]["blends"], report["data"]["train"]["synthetic_share"]

    edit("finished/report.json", strip)
    recipe, memory = Path("finished/recipe.yaml"), "finished/model/memory.safetensors"
    recipe.write_text(recipe.read_text().replace("  head_start: false\n", ""))
    save_file({name: each.clone() for name, each in load_file(memory).items() if name != "stride"}, memory)
    assert eartune.report("finished")["diagnosis"] is None
    assert Run(Path("finished")).recipe().connector.head_start is False
    assert len(eartune.transcribe("finished", "audio/dev-0.flac")["transcripts"]) == 1


@pytest.mark.parametrize(
    ("file", "model"),
    [
        ("finished/model/eartune.json", "finished"),
        ("adapter/eartune_adapter.json", "adapter"),
        ("probe/eartune_probe.json", "probe"),
    ],
)
def test_a_later_format_is_refused_by_name(file, model):
    edit(file, lambda content: content.update(format_version=99))
    with pytest.raises(EartuneError, match="a newer eartune wrote"):
        eartune.eval(model, "dev.json", "new.jsonl")


def test_a_columns_field_is_stamped_under_its_manifest_name_as_in_format_1(cli):
    eartune.eval("finished", "dev.json", "named.jsonl", columns={"audio_filepath": "audio_filepath"})
    again = cli("eval", "--model=finished", "--data=dev.json", "--out=named.jsonl", "--column=Audio=audio_filepath")
    assert again.returncode == 0, again.stderr
