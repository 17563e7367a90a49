import shutil

import pytest
import tones
import torch
from adapting import adapted, disturb, logits
from running import recipe_with
from safetensors.torch import load_file, save_file

import eartune
from eartune.core.errors import EartuneError
from eartune.core.files import read_json
from eartune.models.adapt.averaging import load_blend
from eartune.models.adapt.merge import merged_state
from eartune.models.adapt.parts import trainable
from eartune.models.loading import load_model
from eartune.reporting.terminal import describe_average
from eartune.runs import selection
from eartune.runs.averaging import selected_checkpoint


def test_a_mean_is_that_of_the_merged_weights_and_not_of_the_factors(tiny_whisper, tmp_path):
    model, _ = adapted(tiny_whisper, encoder_train="full")
    shares, merged = {tmp_path / name: share for name, share in {"a": 0.2, "b": 0.3, "c": 0.5}.items()}, {}
    for file in shares:
        save_file({name: tensor.detach() for name, tensor in trainable(disturb(model)).items()}, file)
        merged[file] = {name: tensor.clone() for name, tensor in merged_state(model).items()}
    last = logits(model)

    def distance():
        state = merged_state(model)
        return max((state[n] - sum(s * merged[f][n] for f, s in shares.items())).abs().max() for n in state)

    stored = {file: load_file(file) for file in shares}
    for name, tensor in trainable(model).items():
        tensor.data = sum(share * stored[file][name] for file, share in shares.items())
    assert distance() > 1e-3
    load_blend(trainable(model), shares)
    assert distance() < 1e-5
    load_blend(trainable(model), {tmp_path / "c": 1.0})
    assert torch.equal(logits(model), last)

    save_file(dict(list(stored[tmp_path / "a"].items())[1:]), tmp_path / "a")
    with pytest.raises(EartuneError, match="1 unused"):
        load_blend(trainable(model), shares)


def change(before, after, verdict="better"):
    scores = {"baseline": {"value": before}, "tuned": {"value": after, "higher_is_better": False}}
    return {**scores, "absolute": after - before, "verdict": verdict}


@pytest.mark.parametrize(
    ("average_on_dev", "safe_from", "has_base", "winner"),
    [
        (9, 0, True, "average"),
        (11, 0, True, "step-3"),
        (11, 0.5, True, "step-3-base50"),
        (9, 0.75, True, "average-base75"),
        (11, 1, True, "step-3"),
        (11, 0.5, False, "step-3"),
    ],
)
def test_the_contest_tries_the_average_and_goes_back_only_for_the_guard(average_on_dev, safe_from, has_base, winner):
    def measure(split, shares):
        back, steps = shares.get(0, 0), shares.keys() - {0}
        if split == "guard":
            return change(10, 10, "no measurable change") if back >= safe_from else change(10, 20, "worse")
        assert len(steps) == 1 or steps == {2, 3}, "a checkpoint that is worse than the base is not averaged"
        return change(50, 20 * back + (average_on_dev if len(steps) > 1 else {1: 60, 2: 12, 3: 10}[max(steps)]))

    chosen, tried = selection.select_checkpoint([1, 2, 3], measure, 0.15, has_base)
    assert chosen.name == selected_checkpoint({"curves": selection.curves_of(chosen, tried)}) == winner


def test_the_verb_writes_a_model_and_compares_it_with_the_runs(teacher, tmp_path):
    result = eartune.average(teacher, tmp_path / "mean")
    assert len(result["shares"]) == 3 and result["dev"]["tuned"]["value"] < 30
    assert "the average of steps" in describe_average(result)
    # finetune made the same mean inside the live model.
    own = (teacher / "predictions/dev.average.jsonl").read_bytes()
    assert (tmp_path / "mean/predictions/dev.tuned.jsonl").read_bytes() == own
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


def test_a_mean_with_the_base_wins_a_run_and_leaves_it_every_way(sets, tiny_whisper, tmp_path, monkeypatch):
    # Whether a random model's guard fails is chance, so the verdict on it is planted.
    verdicts = iter([True] * 4 + [False])
    monkeypatch.setattr(selection, "damages", lambda guard, tolerance: next(verdicts))
    monkeypatch.setattr(selection.Candidate, "gain", property(lambda candidate: len(candidate.shares)))
    monkeypatch.setattr("eartune.finetuning.stages.check_listening", lambda losses, checks: True)
    run, settings = tmp_path / "run", tones.QUICK | {"train.epochs": 2, "lora.rank": 4}
    few = {name: tones.write_set(tmp_path, name, 4, seed) for seed, name in enumerate(("dev", "guard"), 10)}
    report = eartune.finetune(train=sets["unseen"], **few, model=tiny_whisper, out=run, settings=settings)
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


def test_peft_is_told_the_rank_of_a_mean(tiny_whisper, tmp_path):
    from peft import PeftModel
    from transformers import WhisperForConditionalGeneration

    from eartune.checkpoint.base_ref import BaseRef
    from eartune.models.adapt.adapter import write_adapter

    model, recipe = adapted(tiny_whisper, encoder_train="frozen")
    for name in "ab":
        save_file({key: tensor.detach() for key, tensor in trainable(disturb(model)).items()}, tmp_path / name)
    load_blend(trainable(model), {tmp_path / "a": 0.5, tmp_path / "b": 0.5})
    save_file({key: tensor.detach() for key, tensor in trainable(model).items()}, tmp_path / "mean")
    write_adapter(tmp_path / "mean", tiny_whisper, [BaseRef.of(tiny_whisper)], recipe, tmp_path / "adapter")
    assert read_json(tmp_path / "adapter/adapter_config.json")["r"] == 8
    theirs = PeftModel.from_pretrained(
        WhisperForConditionalGeneration.from_pretrained(tiny_whisper), tmp_path / "adapter"
    )
    torch.testing.assert_close(theirs.merge_and_unload().float().state_dict(), merged_state(model.whisper))
