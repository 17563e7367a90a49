import shutil

import pytest
import tones
import torch
from adapting import logits
from running import recipe_with
from safetensors.torch import load_file

import eartune
from eartune.core.errors import EartuneError
from eartune.models.loading import load_model
from eartune.reporting.terminal import describe_average
from eartune.results.store import load_predictions
from eartune.runs import selection
from eartune.runs.averaging import selected_checkpoint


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
        ({"out": tmp_path / "mean"}, "is taken"),
        ({"steps": [12345]}, "no checkpoint of step 12345"),
        ({"steps": [max(result["shares"])]}, "takes two checkpoints"),
        ({"base_weight": 0.5}, "random connector"),
        ({"base_weight": float("nan")}, "below 1"),
    ]:
        with pytest.raises(EartuneError, match=message):
            eartune.average(teacher, **{"out": tmp_path / "other", **options})
    assert not (tmp_path / "other").exists()


def test_a_mean_with_the_base_wins_a_run_and_leaves_it_every_way(teacher_data, tiny_whisper, tmp_path, monkeypatch):
    # Whether a random model's guard fails is chance, so the verdict on it is planted.
    verdicts = iter([True] * 4 + [False])
    monkeypatch.setattr(selection, "damages", lambda guard, tolerance: next(verdicts))
    monkeypatch.setattr(selection.Candidate, "gain", property(lambda candidate: len(candidate.shares)))
    monkeypatch.setattr("eartune.finetuning.stages.check_listening", lambda losses, checks: True)
    run, settings = tmp_path / "run", tones.QUICK | {"train.epochs": 2, "lora.rank": 4}
    few = {name: tones.write_set(tmp_path, name, 4, seed) for seed, name in enumerate(("dev", "guard"), 10)}
    report = eartune.finetune(train=teacher_data["unseen"], **few, model=tiny_whisper, out=run, settings=settings)
    assert selected_checkpoint(report) == "average-base50" and not (run / "checkpoints/step-0.safetensors").exists()

    steps = [each["step"] for each in report["curves"]["candidates"]]
    eartune.average(run, tmp_path / "whole", steps=steps, score=False)
    shutil.rmtree(tmp_path / "audio")
    halfway = eartune.average(run, tmp_path / "half", steps=steps, base_weight=0.5)
    assert halfway["dev"] is None and "not scored" in halfway["warnings"][0]
    folders = (tiny_whisper, tmp_path / "whole", tmp_path / "half", run / "model")
    base, whole, half, exported = (load_file(folder / "model.safetensors") for folder in folders)
    assert max((whole[name] - base[name]).abs().max() for name in base) > 1e-3
    for name in base:
        torch.testing.assert_close(half[name], (base[name] + whole[name]).float() / 2)
        torch.testing.assert_close(half[name], exported[name])

    eartune.export(run, tmp_path / "adapter", format="adapter")
    merged, apart = (logits(load_model(folder, recipe_with({}))) for folder in (run, tmp_path / "adapter"))
    torch.testing.assert_close(apart, merged, atol=1e-4, rtol=1e-4)
