import json
import os
import shutil

import pytest
import tones
import torch

import eartune
from eartune import EartuneError
from eartune.core.files import read_json, write_json_lines
from eartune.data.read import read_examples
from eartune.decoding.decoder import Decoder
from eartune.models.speech_lm import SpeechLM
from eartune.results.store import load_predictions


def test_a_moved_export_works_offline_with_the_prompt_it_was_trained_on(job, tmp_path, cli):
    bases = {name: shutil.copytree(job[name], tmp_path / "bases" / name) for name in ("encoder", "llm")}
    asking = {"context": "Which tone?", "system_prompt": "Be brief."}
    write_json_lines(train := tmp_path / "train.json", [row.row | asking for row in read_examples(job["train"])])
    eartune.finetune(**job | bases | {"train": train}, out=tmp_path / "run")
    model = shutil.move(tmp_path / "run/model", tmp_path / "moved")
    shutil.rmtree(tmp_path / "bases")
    offline = os.environ | {
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(tmp_path / "hub"),
        "EARTUNE_CACHE": str(tmp_path / "c"),
    }
    done = cli("eval", "--model", model, "--data", job["test"], "--out", tmp_path / "p.jsonl", "--json", env=offline)
    assert json.loads(done.stdout)["prompt"] == "Which tone?", done.stderr
    assert load_predictions(tmp_path / "p.jsonl") == load_predictions(tmp_path / "run/predictions/test.tuned.jsonl")
    assert read_json(model / "eartune.json")["system_prompt"] == "Be brief."
    assert str(tmp_path) not in "".join(file.read_text() for file in model.rglob("*.json"))


def test_eval_resumes_and_never_overwrites_other_work(finished, data, tmp_path, monkeypatch):
    out, real, asked = tmp_path / "p.jsonl", Decoder.generate, []

    def stop_after_15(self, requests, drafts):
        asked.append(len(requests))
        for count, prediction in enumerate(real(self, requests)):
            if len(asked) == 1 and count == 15:
                raise KeyboardInterrupt
            yield prediction

    monkeypatch.setattr(Decoder, "generate", stop_after_15)
    with pytest.raises(KeyboardInterrupt):
        eartune.eval(finished, data["test"], out, overwrite=True)
    with out.with_name("p.jsonl.partial").open("a") as torn:
        torn.write('{"id": "aud')
    assert not out.exists()
    score = eartune.eval(finished, data["test"], out, overwrite=True)
    assert eartune.eval(finished, data["test"], out) == score and asked == [40, 25]
    assert [row["id"] for row in load_predictions(out)] == [example.id for example in read_examples(data["test"])]
    with pytest.raises(EartuneError, match="--overwrite"):
        eartune.eval(finished, data["test"], out, prompt="Other.")
    with pytest.raises(EartuneError, match="one of the inputs"):
        eartune.eval(finished, data["test"], data["test"], overwrite=True)
    assert eartune.eval(finished, data["dev"], out, overwrite=True)["rows"] == 40 and asked[-1] == 40


def test_a_looping_model_is_capped_by_duration_flagged_and_scored(finished, examples_of, tmp_path, monkeypatch):
    monkeypatch.setattr(SpeechLM, "mask_logits", never_stop)
    rows = [{"audio_filepath": example.audio[0].path, "text": "one"} for example in examples_of(0.5, 2.5)]
    write_json_lines(tmp_path / "data.json", rows)
    score = eartune.eval(
        finished, tmp_path / "data.json", tmp_path / "p.jsonl", settings={"decode.tokens_per_second": 10}
    )
    answers = load_predictions(tmp_path / "p.jsonl")
    assert [(len(row["pred_text"].split()), row["finish_reason"]) for row in answers] == [
        (37, "length"),
        (57, "length"),
    ]
    assert score["length_capped"] == 2 and score["value"] > 1000


def never_stop(model, logits, positions):
    return torch.zeros_like(logits).index_fill_(1, positions.new_tensor(model.processor.tokenize(" no")), 1)


def test_real_repeats_survive(job, tmp_path):
    sets = {
        n: tones.write_set(tmp_path, n, 48, 30 + i, lambda text, rng: f"{text} no no no")
        for i, n in enumerate(("train", "dev"))
    }
    eartune.finetune(
        **job | sets | {"test": None, "settings": job["settings"] | {"train.epochs": 12}}, out=tmp_path / "run"
    )
    texts = [row["pred_text"] for row in load_predictions(tmp_path / "run/predictions/dev.tuned.jsonl")]
    assert sum(text.split()[1:] == ["no"] * 3 for text in texts) > 40
