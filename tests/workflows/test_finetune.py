"""The main job, and a planted fault for each of its guards."""

import shutil
from types import SimpleNamespace

import pytest
import tones
import torch
from next_command import run_next
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import eartune
from eartune import EartuneError
from eartune.core.files import read_json, write_json_lines
from eartune.core.outputs import sole_writer
from eartune.data.read import read_examples
from eartune.models.adapt import merge
from eartune.models.device import Compute
from eartune.models.families.whisper import Whisper
from eartune.recipe.load import load_recipe
from eartune.results.store import load_predictions
from eartune.training import loop


def tuned(job, out, settings=None, **changes):
    return eartune.finetune(**job | changes | {"out": out, "settings": job["settings"] | (settings or {})})


def details(report, code):
    return " ".join(f"{check['status']}: {check['detail']}" for check in report["checks"] if check["code"] == code)


def test_real_models_learn_real_speech(published, shared, tmp_path, cli):
    for split, every in (("train", 9), ("dev", 12), ("test", 12)):
        rows = [example.row for example in read_examples(shared / f"data/fsdd/{split}.json")[::every]]
        write_json_lines(tmp_path / f"{split}.json", rows)
    splits = [f"--{split}={tmp_path / split}.json" for split in ("train", "dev", "test")]
    models = ["--encoder", published["whisper"], "--llm", published["llm"]]
    settings = ["--epochs", 3, "--set", "train.evaluations=1", "--set", "connector.align_epochs=20"]
    done = cli("finetune", *models, *splits, *settings, "--out", tmp_path / "run", "--json")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("\n") == 1 and "Plan" in done.stderr
    report = read_json(tmp_path / "run/report.json")
    assert report["test"]["verdict"] == "better"
    assert report["test"]["tuned"]["value"] < 50


def test_a_run_holds_the_model_and_the_proof(finished):
    report = read_json(finished / "report.json")
    assert report["verdict"]["result"] == report["test"]["verdict"] == "better"
    assert report["test"]["tuned"]["value"] < 10
    assert report["model"]["baseline_untrained"] and "untrained" in report["verdict"]["summary"]
    assert report["guard"] is None
    assert details(report, "export").startswith("passed") and details(report, "listening").startswith("passed")
    assert report["timing"]["train_audio_seconds"] == pytest.approx(6 * report["data"]["train"]["seconds"])
    assert 0 < report["timing"]["train_seconds"] < report["timing"]["total_seconds"]
    recipe = load_recipe(finished / "recipe.yaml")
    assert None not in recipe.train.model_dump().values() and recipe.speed.tokens_per_pack
    assert (finished / "report.html").is_file()
    assert sorted(file.name for file in (finished / "predictions").glob("test*")) == [
        "test.baseline.jsonl",
        "test.rival.jsonl",
        "test.tuned.jsonl",
    ]
    assert eartune.score(finished / "predictions/test.tuned.jsonl")["value"] == report["test"]["tuned"]["value"]
    assert 1 <= len(list((finished / "checkpoints").iterdir())) <= 2
    events = EventAccumulator(str(finished / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("dev/wer")] == [
        each["step"] for each in report["curves"]["candidates"]
    ]
    assert len(events.Scalars("train/loss")) == len(report["curves"]["loss"])


def test_frozen_tensors_stay_and_adapted_ones_move(finished, tiny_llm, tiny_whisper):
    base, merged = load_file(tiny_llm / "model.safetensors"), load_file(finished / "model/llm/model.safetensors")
    assert {name for name in base if not torch.equal(base[name], merged[name])} == {n for n in base if "self_attn" in n}
    whisper = load_file(tiny_whisper / "model.safetensors")
    for name, tensor in load_file(finished / "model/encoder/model.safetensors").items():
        assert torch.equal(tensor, whisper[f"model.encoder.{name}"])


def test_the_same_command_returns_the_run_and_another_is_refused(job, finished, data, tmp_path):
    before = (finished / "report.json").read_bytes()
    assert tuned(job, finished) == read_json(finished / "report.json")
    with pytest.raises(EartuneError, match=r"different lora\.rank"):
        tuned(job, finished, {"lora.rank": 4})
    moved = shutil.copytree(data["train"].parent, tmp_path / "moved")
    assert tuned(job, finished, train=moved / "train.json")["verdict"]["exported"]
    shutil.copy(moved / "audio/train-4.flac", moved / "audio/train-0.flac")
    with pytest.raises(EartuneError, match="different train data"):
        tuned(job, finished, train=moved / "train.json")
    assert (finished / "report.json").read_bytes() == before


def test_somebody_elses_folder_and_a_second_writer_are_refused(job, tmp_path):
    with sole_writer(tmp_path), pytest.raises(EartuneError, match="another eartune is writing"):
        tuned(job, tmp_path)
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(EartuneError, match="not an empty folder"):
        tuned(job, tmp_path)


def test_an_export_can_be_tuned_again_and_exits_1_when_nothing_beats_it(finished, data, tmp_path, cli):
    options = ["--epochs", 1, "--set", "llm.lr=0.5", "--set", "connector.lr=0.5", "--set", "train.evaluations=1"]
    done = cli("finetune", "--model", finished, *(f"--{k}={v}" for k, v in data.items()), "--out", tmp_path, *options)
    assert done.returncode == 1 and "No checkpoint beat the base" in done.stdout, done.stderr
    report = read_json(tmp_path / "report.json")
    assert not report["model"]["baseline_untrained"] and report["test"] is None
    assert (tmp_path / "report.html").is_file() and not (tmp_path / "model").exists()


def test_a_model_that_ignores_its_audio_is_not_exported(job, tmp_path, monkeypatch):
    monkeypatch.setattr("eartune.models.layers.connectors.Stack.forward", lambda self, clips: deaf(self, clips))

    def deaf(connector, clips):
        return connector.linear_2.weight[:1].expand(sum(len(clip) for clip in clips) // 8, -1)

    report = tuned(job, tmp_path)
    assert "failed" in details(report, "listening") and "ignores its audio" in report["verdict"]["summary"]
    assert report["verdict"]["result"] != "better" and not (tmp_path / "model").exists()


def test_an_export_that_dropped_its_adapter_is_discarded(job, tmp_path, monkeypatch):
    monkeypatch.setattr(merge, "changes", lambda module: {})
    with pytest.raises(EartuneError, match="the export is not the model that was trained"):
        tuned(job, tmp_path)
    assert not (tmp_path / "model").exists()
    monkeypatch.undo()
    assert tuned(job, tmp_path)["verdict"]["exported"]


@pytest.mark.parametrize("poisoned", [{3}, {3, 9}])
def test_a_non_finite_step_is_not_applied_and_a_second_stops_the_run(job, tmp_path, monkeypatch, poisoned):
    real = loop.Trainer._step

    def step(trainer, loaded, updater, position):
        if position.step + 1 in poisoned:
            batch = loaded[0].batch
            batch.fetched[0] = batch.fetched[0]._replace(tensor=batch.fetched[0].tensor * torch.nan, key=None)
        return real(trainer, loaded, updater, position)

    monkeypatch.setattr(loop.Trainer, "_step", step)
    if len(poisoned) == 2:
        with pytest.raises(EartuneError, match=r"step 3 and again at step 9, on these rows: \S+train.json, line \d+"):
            tuned(job, tmp_path, {"train.save_seconds": 0})
    else:
        assert "Step 3 was not finite" in details(tuned(job, tmp_path), "finite_loss")
    saved = [tensor for file in (tmp_path / "checkpoints").iterdir() for tensor in load_file(file).values()]
    assert saved and all(tensor.isfinite().all() for tensor in saved)


def test_a_row_too_long_for_memory_fails_first_and_the_folder_stays_free(job, examples_of, tmp_path, monkeypatch):
    rows = [example.row for example in read_examples(job["train"])]
    write_json_lines(
        train := tmp_path / "train.json", [*rows, {"audio_filepath": examples_of(200)[0].audio[0].path, "text": "one"}]
    )
    monkeypatch.setattr(Compute, "free_bytes", lambda self: 4_000_000)
    with pytest.raises(EartuneError, match=r"train.json, line 97\). Set train.gradient_checkpointing"):
        tuned(job, tmp_path / "run", {"device": "cpu"}, train=train)
    assert not (tmp_path / "run/predictions").exists()
    report = tuned(job, tmp_path / "run", {"device": "cpu", "train.tokens_per_step": 400, "train.epochs": 1})
    assert report["settings"]["recipe"]["train"]["tokens_per_pack"] < 400


def test_smaller_packs_give_the_same_steps(job, tmp_path):
    report = tuned(job, tmp_path, {"train.tokens_per_pack": 60, "connector.dropout": 0, "connector.jitter": 0})
    whole = tuned(job, tmp_path.with_name("whole"), {"connector.dropout": 0, "connector.jitter": 0})
    assert whole["settings"]["recipe"]["train"]["tokens_per_pack"] > 90
    for (_, ours), (_, theirs) in zip(report["curves"]["loss"][:10], whole["curves"]["loss"], strict=False):
        assert ours == pytest.approx(theirs, rel=1e-2)


def test_a_full_disk_is_found_before_training(job, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    with pytest.raises(EartuneError, match="Free some space"):
        tuned(job, tmp_path)


def test_held_out_audio_is_left_out_dev_is_split_off_and_capitals_are_folded(job, tmp_path):
    shouted = tones.write_set(tmp_path, "shouted", 60, seed=7, relabel=lambda text, rng: f"{text} GO".upper())
    leak = {
        "audio_filepath": shutil.copy(job["test"].parent / "audio/test-0.flac", tmp_path / "new.flac"),
        "text": "ONE GO",
    }
    write_json_lines(shouted, [*(example.row for example in read_examples(shouted)), leak])
    report = tuned(job, tmp_path / "run", {"data.dev_fraction": 0.2}, train=shouted, dev=None)
    assert "by speaker" in details(report, "dev_set")
    assert report["data"]["train"]["rows"] + report["data"]["dev"]["rows"] == 60
    assert "Left 1 row out of training" in details(report, "audio_leaks")
    assert "folded" in details(report, "case")
    assert all(
        row["pred_text"].endswith(" go") for row in load_predictions(tmp_path / "run/predictions/dev.tuned.jsonl")
    )


def test_a_provoked_regression_on_the_guard_is_in_the_verdict(finished, job, data, tmp_path):
    swap = {"one": "two", "two": "one", "three": "four", "four": "three"}
    sets = {
        n: tones.write_set(tmp_path, n, 48, 20 + i, lambda text, rng: swap[text])
        for i, n in enumerate(("train", "dev"))
    }
    report = eartune.finetune(
        model=finished, **sets, guard=data["test"], rival=finished, out=tmp_path / "run", settings=job["settings"]
    )
    assert report["dev"]["verdict"] == "better" and report["guard"]["verdict"] == "worse"
    verdict = report["verdict"]
    assert (verdict["headline"], verdict["tone"]) == ("Better, but general speech got worse", "caution")
    assert "damages general speech: on the guard, WER went from 0.0% to" in verdict["cautions"][0]
    card = (tmp_path / "run/model/README.md").read_text()
    assert all(text in card for text in (verdict["headline"], *verdict["cautions"])) and str(finished) not in card
    assert "forgetting" in report["diagnosis"]["cases"]
    assert report["rival"]["score"]["value"] == report["dev"]["baseline"]["value"]


@pytest.mark.parametrize(
    "settings",
    [
        {"dtype": "bfloat16"},
        {"encoder.train": True, "train.gradient_checkpointing": True, "connector.kind": "cnn"},
        {"augment.speed": True, "augment.noise": True, "augment.specaugment": True, "encoder.window": "true_length"},
    ],
    ids=str,
)
def test_other_settings_learn_too(job, tmp_path, settings):
    report = tuned(job, tmp_path, settings)
    assert report["verdict"]["exported"] and report["test"]["tuned"]["value"] < 30


def test_classification_runs_through_the_same_procedure(job, tmp_path):
    report = tuned(job, tmp_path, task="classification", target_field="text")
    assert report["test"]["tuned"]["metric"] == "accuracy" and report["test"]["tuned"]["value"] > 80
    assert report["rival"] is None and run_next(report, tmp_path).strip() in tones.PITCHES
    assert eartune.eval(tmp_path, job["test"], tmp_path / "again.jsonl")["value"] == report["test"]["tuned"]["value"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"lora.targets": "q_proj,v_prj"}, "'v_prj', which matches no layer. Did you mean 'v_proj'"),
        ({"connector.train": False}, "a new connector is random"),
        ({"connector.kind": "cnn", "connector.frames_per_token": 3}, "1, 2, 4, 8 or 16"),
        ({"device": "cuda:99"}, "cannot be used"),
    ],
)
def test_settings_that_cannot_work_are_refused(job, tmp_path, settings, message):
    with pytest.raises(EartuneError, match=message):
        tuned(job, tmp_path, settings)


def test_a_dev_set_that_alternates_two_labels_proves_listening_and_new_labels_get_a_new_prompt(job, tmp_path):
    def relabelled(name, low, high, count):
        rows = [example.row for example in read_examples(job[name]) if example.text in ("one", "four")][:count]
        write_json_lines(
            path := tmp_path / f"{name}-{low}.json",
            [row | {"label": low if row["text"] == "one" else high} for row in rows],
        )
        return path

    sets = {"train": relabelled("train", "yes", "no", 48), "dev": relabelled("dev", "yes", "no", 16), "test": None}
    first = tuned(job, tmp_path / "first", **sets, task="classification", settings={"train.epochs": 12})
    assert details(first, "listening").startswith("passed")
    sets = {"train": relabelled("train", "go", "stop", 48), "dev": relabelled("dev", "go", "stop", 16)}
    second = eartune.finetune(model=tmp_path / "first", **sets, epochs=1, out=tmp_path / "second")
    assert "go, stop" in second["settings"]["prompt"] and "yes" in first["settings"]["prompt"]


def test_files_beside_the_base_stay_private_and_a_broken_rival_costs_only_its_score(job, tmp_path):
    llm, rival = shutil.copytree(job["llm"], tmp_path / "llm"), shutil.copytree(job["encoder"], tmp_path / "rival")
    shutil.copy(job["train"], llm)
    (rival / "model.safetensors").unlink()
    report = tuned(job, tmp_path / "run", llm=llm, rival=rival)
    assert report["verdict"]["exported"] and report["rival"] is None and "not scored" in details(report, "rival")
    assert not list((tmp_path / "run/model").rglob("train.json"))
    shutil.rmtree(tmp_path / "run/model")
    with pytest.raises(EartuneError, match="model/ is gone"):
        tuned(job, tmp_path / "run", llm=llm, rival=rival)


def test_a_dev_row_that_the_model_cannot_hear_is_named_before_the_folder_is_taken(
    data, tiny_whisper, examples_of, tmp_path
):
    long_row = {"audio_filepath": examples_of(31)[0].audio[0].path, "text": "one"}
    write_json_lines(
        dev := tmp_path / "dev.json", [*(example.row for example in read_examples(data["dev"])[:4]), long_row]
    )
    options = {"model": tiny_whisper, "train": data["test"], "dev": dev, "out": tmp_path / "run", "epochs": 1}
    options |= {"task": "classification", "target_field": "text", "settings": {"train.evaluations": 1}}
    with pytest.raises(EartuneError, match=r"(?s)dev\.json.*line 5.*31\.0 s"):
        eartune.finetune(**options)
    assert eartune.finetune(**options, skip_bad=True)["data"]["dev"]["rows"] == 4


def test_a_whisper_that_hears_worse_through_its_native_window_is_reported(published, shared, tmp_path, monkeypatch):
    rows = [example.row for example in read_examples(shared / "data/an4/dev.json")]
    write_json_lines(tmp_path / "train.json", rows[:2])
    write_json_lines(tmp_path / "dev.json", rows[-2:])
    sets = {"train": tmp_path / "train.json", "dev": tmp_path / "dev.json", "model": published["whisper"], "epochs": 1}
    sets["settings"] = {"train.evaluations": 1, "keep.enabled": False}
    assert details(eartune.finetune(**sets, out=tmp_path / "sound"), "training_window").startswith("passed")
    monkeypatch.setattr(Whisper, "encode", lambda model, waves: model.encoder([0 * wave for wave in waves], "padded"))
    assert "encoder.window=padded" in details(eartune.finetune(**sets, out=tmp_path / "planted"), "training_window")
