"""`eval` and `transcribe`, and loading what `finetune` exported."""

import json
import os
import shutil

import numpy as np
import pytest
import tones
import torch
from safetensors.torch import load_file, save_file

import eartune
from eartune import EartuneError
from eartune.audio.decode import load_audio, write_audio
from eartune.core.files import read_json, write_json, write_json_lines
from eartune.data.read import read_examples
from eartune.decoding.backends.builtin import BuiltinEngine
from eartune.models.speech_lm import SpeechLM
from eartune.results.store import load_predictions
from eartune.workflows.serve import serving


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


def test_eval_resumes_and_never_overwrites_other_work(finished, data, tmp_path, monkeypatch):
    out, real, asked = tmp_path / "p.jsonl", BuiltinEngine.generate, []

    def stop_after_15(self, requests, drafts):
        asked.append(len(requests))
        for count, prediction in enumerate(real(self, requests)):
            if len(asked) == 1 and count == 15:
                raise KeyboardInterrupt
            yield prediction

    monkeypatch.setattr(BuiltinEngine, "generate", stop_after_15)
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
    with pytest.raises(EartuneError, match="must name a new file"):
        eartune.eval(finished, data["test"], data["test"], overwrite=True)
    assert eartune.eval(finished, data["dev"], out, overwrite=True)["rows"] == 40 and asked[-1] == 40


def test_a_looping_model_is_capped_by_duration_flagged_and_scored(finished, examples_of, tmp_path, monkeypatch):
    monkeypatch.setattr(SpeechLM, "constrain", never_stop)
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


def test_transcribe_takes_files_and_folders(finished, data, tmp_path, cli):
    for index in (0, 1):
        shutil.copy(data["test"].parent / f"audio/test-{index}.flac", tmp_path)
    (tmp_path / "notes.txt").write_text("not audio")
    assert cli("transcribe", "--model", finished, tmp_path / "test-1.flac").stdout == "two\n"
    assert [entry["text"] for entry in eartune.transcribe(finished, tmp_path)["transcripts"]] == ["one", "two"]
    missing = cli("transcribe", "--model", finished, tmp_path / "gone.wav")
    assert missing.returncode == 1 and "gone.wav" in missing.stderr and "Traceback" not in missing.stderr


def test_audio_longer_than_the_training_clips_is_cut_and_joined(finished, tmp_path):
    write_audio(tmp_path / "long.wav", tones.speak(["two"], np.random.default_rng(0), seconds=11))
    assert len(eartune.transcribe(finished, tmp_path / "long.wav")["transcripts"][0]["text"].split()) >= 4


def test_transcribe_writes_each_format_and_overwrites_nothing(finished, tmp_path, capsysbinary):
    def run(*arguments):
        serving.app(["transcribe", "--model", *map(str, (finished, *arguments))], standalone_mode=False)
        return capsysbinary.readouterr().out.decode()

    rng, quiet, calls, out = np.random.default_rng(0), np.zeros(32_000), tmp_path / "calls", tmp_path / "out"
    wave = np.concatenate([tones.speak(["two"], rng, 0.5), quiet, tones.speak(["four"], rng, 0.5)])
    for name in ("a.wav", "a.flac", "may/b.1.wav"):
        write_audio(calls / name, wave)
    assert len(run(calls, "--format", "txt,json,srt,vtt", "--out", out).splitlines()) == 12
    assert sorted(file.name for file in out.rglob("*.vtt")) == ["a.flac.vtt", "a.wav.vtt", "b.1.vtt"]
    written = read_json(out / "may/b.1.json")
    first, second = written["segments"]
    assert [first["start"], first["end"], second["start"], second["end"]] == pytest.approx([0, 0.5, 2.5, 3], abs=0.03)
    assert (out / "may/b.1.txt").read_text() == f"{first['text']} {second['text']}\n" and written["format_version"] == 1
    assert run(calls / "a.wav", "--format", "srt") == (out / "a.wav.srt").read_text()
    (talk := tmp_path / "talk.vtt").write_text("corrected by hand")
    for arguments, message in [
        ((calls / "a.wav", "--out", talk), "--overwrite"),
        ((calls, "--out", talk), "Give a folder"),
        ((calls, "--format", "srt"), "--out"),
        ((calls, "--format", "str", "--out", out), "Did you mean 'srt'"),
        ((calls, calls, "--out", out), "two recordings"),
        ((calls, "--out", talk / "inside"), "not a folder"),
    ]:
        with pytest.raises(EartuneError, match=message):
            run(*arguments)
    assert talk.read_text() == "corrected by hand"
    run(calls / "a.wav", "--out", talk, "--overwrite")
    assert talk.read_text() == (out / "a.wav.vtt").read_text()


def test_real_words_at_30_and_33_seconds_are_each_written_once(published, shared, tmp_path):
    rows = read_examples(shared / "data/librispeech/test.json")
    first, second = sorted((row for row in rows if row.row["duration"] < 2.9), key=lambda row: row.row["duration"])[-2:]
    wave = np.random.default_rng(0).normal(0, 1e-4, 36 * 16_000).astype(np.float32)
    for start, row in ((29, first), (33, second)):
        speech = load_audio(row.audio[0])
        wave[start * 16_000 :][: len(speech)] += speech
    write_audio(tmp_path / "long.wav", wave)
    text = eartune.transcribe(published["whisper"], tmp_path / "long.wav", language="en")["transcripts"][0][
        "text"
    ].lower()
    assert [text.count(max(row.text.split(), key=len)) for row in (first, second)] == [1, 1], text


@pytest.mark.parametrize(
    "arguments",
    [["finetune", "--train=a", "--out=b"], ["finetune", "--train=a", "--out=b", "--model=m", "--set=seed"], ["eval"]],
)
def test_wrong_usage_exits_2(cli, tmp_path, arguments):
    done = cli(*arguments, cwd=tmp_path)
    assert done.returncode == 2 and "Traceback" not in done.stderr and not done.stdout
