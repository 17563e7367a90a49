import itertools
import shutil
from dataclasses import replace

import pytest
import tones
import torch
from adapting import logits
from made_up_run import make_kept
from running import recipe_with
from safetensors.torch import load_file

import eartune
from eartune.checkpoint.info import ModelInfo
from eartune.core.errors import EartuneError
from eartune.core.files import read_json, write_json, write_json_lines
from eartune.data.read import read_examples
from eartune.models.loading import load_model
from eartune.reporting.terminal import describe_average
from eartune.results.store import load_predictions
from eartune.runs.averaging import best_steps, selected_checkpoint


def test_the_verb_writes_a_model_and_compares_it_with_the_runs(teacher, teacher_data, tmp_path):
    result = eartune.average(teacher, tmp_path / "mean")
    assert len(result["shares"]) == 3 and result["dev"]["tuned"]["value"] < 30
    assert "the average of steps" in describe_average(result)
    # finetune made the same mean inside the live model.
    own = teacher / "predictions/dev.average.jsonl"
    assert result["dev"]["tuned"]["value"] == eartune.score(own)["value"]
    assert not (tmp_path / "mean/predictions").exists()
    eartune.eval(tmp_path / "mean", teacher_data["dev"], tmp_path / "again.jsonl")
    assert load_predictions(tmp_path / "again.jsonl") == load_predictions(own)
    connectors = [load_file(teacher / f"checkpoints/step-{step}.safetensors") for step in result["shares"]]
    for name, tensor in load_file(tmp_path / "mean/connector.safetensors").items():
        torch.testing.assert_close(tensor, sum(each[f"connector.{name}"] for each in connectors) / 3)

    for options, message in [
        ({"out": tmp_path / "mean"}, "not an empty folder"),
        ({"steps": [12345]}, "no checkpoint of step 12345"),
        ({"steps": [max(result["shares"])]}, "takes two checkpoints"),
        ({"base_weight": 0.5}, "random connector"),
        ({"base_weight": float("nan")}, "below 1"),
    ]:
        with pytest.raises(EartuneError, match=message):
            eartune.average(teacher, **{"out": tmp_path / "other", **options})
    assert not (tmp_path / "other").exists()


def mostly(word, wrong):
    """Two takes of the word in three get the wrong label. A model learns to write that one, and is not sure of it."""
    takes = itertools.count()
    return lambda text, rng: wrong if text == word and next(takes) % 3 else text


@pytest.fixture(scope="module")
def moved_back(short_whisper, tmp_path_factory):
    """A base that just gets "four" wrong, and a run on it that mends that but just gets "one" wrong.

    Each is sure of the word that the other doubts, so halfway between them both words are right.
    """
    folder = tmp_path_factory.mktemp("moved-back")
    settings = tones.QUICK | {"train.epochs": 10, "decode.tokens_per_second": 0.1}
    held_out = [example.row for example in read_examples(tones.write_set(folder, "held-out", 40, seed=2))]
    write_json_lines(dev := folder / "dev.json", [row for row in held_out if row["text"] != "one"])
    write_json_lines(guard := folder / "guard.json", [row for row in held_out if row["text"] == "one"])
    eartune.finetune(
        model=short_whisper,
        train=tones.write_set(folder, "first", 48, 0, mostly("four", "go")),
        dev=dev,
        out=folder / "base",
        settings=settings | {"llm.lr": 1e-2, "train.evaluations": 1},
    )
    eartune.finetune(
        model=folder / "base",
        train=tones.write_set(folder, "second", 48, 1, mostly("one", "stop")),
        dev=dev,
        guard=guard,
        out=folder / "run",
        settings=settings | {"llm.lr": 2e-3},
    )
    return folder


def base_share(report):
    return float(selected_checkpoint(report).partition("-base")[2]) / 100


def test_a_run_whose_every_checkpoint_damages_the_guard_moves_back_towards_the_base(moved_back):
    report = read_json(moved_back / "run/report.json")
    checkpoints, (average, nearer) = report["curves"]["candidates"], report["curves"]["blends"]
    assert report["guard"]["baseline"]["value"] == 0
    assert checkpoints[-1]["guard"] > 50 and not any(each["selected"] for each in [*checkpoints, average])
    assert nearer["selected"] and nearer["name"] == selected_checkpoint(report)
    assert nearer["description"] == f"step {checkpoints[-1]['step']}, moved {base_share(report):.0%} back to the base"
    assert report["dev"]["verdict"] == "better" and report["guard"]["verdict"] != "worse"
    assert report["verdict"]["exported"] and "damages" not in report["verdict"]["summary"]
    (check,) = (each for each in report["checks"] if each["code"] == "guard")
    assert check["status"] == "passed" and "Passed over" in check["detail"]
    assert not (moved_back / "run/checkpoints/step-0.safetensors").exists()
    exported = eartune.eval(moved_back / "run", moved_back / "guard.json", moved_back / "guard.jsonl")
    assert exported["value"] == nearer["guard"]


def test_a_mean_with_the_base_is_the_same_from_the_run_the_verb_and_an_adapter(moved_back, tmp_path):
    run = moved_back / "run"
    report = read_json(run / "report.json")
    steps = [each["step"] for each in report["curves"]["candidates"]]

    def weights_of(name, **options):
        eartune.average(run, tmp_path / name, score=False, **options)
        return load_file(tmp_path / name / "model.safetensors")

    base, whole = load_file(moved_back / "base/model/model.safetensors"), weights_of("whole", steps=steps)
    assert max((whole[name] - base[name]).abs().max() for name in base) > 1e-3
    halfway = {name: (base[name] + whole[name]) / 2 for name in base}
    torch.testing.assert_close(weights_of("half", steps=steps, base_weight=0.5), halfway)
    exported = load_file(run / "model/model.safetensors")
    torch.testing.assert_close(weights_of("chosen", steps=steps[-1:], base_weight=base_share(report)), exported)

    eartune.export(run, tmp_path / "adapter", format="adapter")
    merged, apart = (logits(load_model(folder, recipe_with({}))) for folder in (run, tmp_path / "adapter"))
    torch.testing.assert_close(apart, merged, atol=1e-4, rtol=1e-4)


def test_a_mean_is_written_unscored_when_the_runs_audio_is_gone(moved_back, tmp_path):
    audio = (moved_back / "audio").rename(tmp_path / "elsewhere")
    try:
        result = eartune.average(moved_back / "run", tmp_path / "mean")
    finally:
        audio.rename(moved_back / "audio")
    assert result["dev"] is None and "not scored" in result["warnings"][0]
    assert (tmp_path / "mean/model.safetensors").is_file()


@pytest.mark.parametrize("pins", [False, True])
def test_a_mean_pins_its_language_as_the_run_did_and_says_what_was_not_measured(moved_back, tmp_path, pins):
    run = shutil.copytree(moved_back / "run", tmp_path / "run")
    replace(ModelInfo.load(run / "model"), language="en", pins_language=pins).save(run / "model")
    report = read_json(run / "report.json") | {"kept": make_kept()}
    write_json(run / "report.json", report)
    chosen, other = (
        eartune.average(run, tmp_path / name, steps=best_steps(report)[:1], base_weight=share, score=name == "other")
        for name, share in (("chosen", base_share(report)), ("other", 0.01))
    )
    assert not chosen["warnings"] and other["dev"] and "was not measured" in describe_average(other)
    assert ModelInfo.load(tmp_path / "other").pins_language == pins
    assert read_json(tmp_path / "other/generation_config.json")["language"] == ("en" if pins else None)
