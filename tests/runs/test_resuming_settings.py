"""Which settings a run that has begun keeps, which may change, and which are refused."""

import shutil
from itertools import islice

import pytest
from pydantic import ValidationError

import eartune
from eartune import EartuneError
from eartune.core.files import read_json
from eartune.decoding.decoder import Decoder
from eartune.evaluation.predict import Predictor
from eartune.finetuning import report as report_module
from eartune.finetuning import stages
from eartune.recipe import schema
from eartune.recipe.load import load_recipe
from eartune.recipe.resolved import Resolved
from eartune.runs.run import Run
from eartune.training import defaults

FASTER = {"train.tokens_per_pack": 64, "decode.rows": 3, "cuda_graphs": False, "device": "cpu", "price_per_hour": 2}
FASTER |= {"cache.gigabytes": 0, "train.save_seconds": 1, "train.gradient_checkpointing": True}


def with_settings(job, settings):
    return job | {"settings": job["settings"] | settings}


@pytest.fixture(scope="module")
def stopped_once(job, tmp_path_factory):
    def stop(what, score):
        if what.startswith("Step"):
            raise KeyboardInterrupt

    run = tmp_path_factory.mktemp("stopped") / "run"
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stages, "_announce", stop)
        eartune.finetune(**job, out=run)
    return run


@pytest.fixture
def stopped(stopped_once, tmp_path):
    return shutil.copytree(stopped_once, tmp_path / "run")


def test_speed_settings_and_the_version_may_change_and_training_is_kept(job, stopped, capsys, monkeypatch):
    monkeypatch.setattr(report_module, "version", lambda name: "9.9.9")
    report = eartune.finetune(**with_settings(job, FASTER), out=stopped)
    assert "Resuming after step" in capsys.readouterr().err
    used = report["settings"]["recipe"]
    assert (used["train"]["tokens_per_pack"], used["decode"]["rows"], report["eartune"]) == (64, 3, "9.9.9")
    assert report["verdict"]["exported"] and report["timing"]["cost"] > 0
    assert not schema.SPEED_SETTINGS & {*(record := read_json(stopped / "run.json"))["inputs"], *record["settings"]}


def test_a_run_resumes_with_what_it_resolved_after_defaults_change(job, stopped, finished, monkeypatch):
    # Both kinds: one that is derived, and two that are constants. The last would split off another dev set.
    monkeypatch.setattr(defaults, "_LARGEST_STEP_TOKENS", 16)
    for name, changed in {"lora": schema.LoRA(rank=4), "data": schema.Data(dev_fraction=0.5)}.items():
        monkeypatch.setattr(schema.Recipe.model_fields[name], "default", changed)
    schema.Recipe.model_rebuild(force=True)
    try:
        assert load_recipe().lora.rank == 4
        report = eartune.finetune(**job, out=stopped)
        with pytest.raises(EartuneError, match=r"different lora\.rank"):
            eartune.finetune(**with_settings(job, {"lora.rank": 4}), out=stopped)
    finally:
        monkeypatch.undo()
        schema.Recipe.model_rebuild(force=True)
    expected = read_json(finished / "report.json")
    assert report["settings"]["recipe"] == expected["settings"]["recipe"] and report["curves"] == expected["curves"]


@pytest.mark.parametrize("change", [{"seed": 1}, {"train.epochs": 7}, {"llm.lr": None}, {"prompt": "Say it."}])
def test_a_setting_that_bears_on_the_result_is_refused_by_name(job, stopped, change):
    with pytest.raises(EartuneError, match=f"different {next(iter(change))}"):
        eartune.finetune(**with_settings(job, change), out=stopped)


def test_the_runs_own_recipe_file_resumes_it(stopped):
    run = Run(stopped)
    assert run.settings_for(load_recipe(stopped / "recipe.yaml")).flat() == run.recipe().flat()


def test_a_pack_size_is_kept_on_the_same_device_only(job, stopped):
    run, asked = Run(stopped), load_recipe(None, job["settings"])
    assert run.settings_for(asked).speed.tokens_per_pack == run.recipe().speed.tokens_per_pack > 0
    assert run.settings_for(asked.replace({"device": "cuda"})).speed.tokens_per_pack is None


def test_resolved_settings_have_no_gap(stopped):
    with pytest.raises(ValidationError, match="epochs"):
        Resolved.from_flat(Run(stopped).recipe().flat() | {"train.epochs": None})


def test_eval_reuses_its_predictions_at_another_speed(finished, data, tmp_path, monkeypatch):
    first = eartune.eval(finished, data["dev"], tmp_path / "dev.jsonl")
    monkeypatch.setattr(Predictor, "load", None)
    assert eartune.eval(finished, data["dev"], tmp_path / "dev.jsonl", settings=FASTER) == first


def test_an_eval_that_was_stopped_resumes_at_another_speed(finished, data, tmp_path, monkeypatch):
    generate, asked = Decoder.generate, []

    def stop_once(decoder, requests, drafts):
        asked.append(len(requests))
        yield from islice(generate(decoder, requests), 30)
        if len(asked) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(Decoder, "generate", stop_once)
    with pytest.raises(KeyboardInterrupt):
        eartune.eval(finished, data["dev"], tmp_path / "dev.jsonl")
    assert eartune.eval(finished, data["dev"], tmp_path / "dev.jsonl", settings=FASTER)["rows"] == 40
    assert asked == [40, 10]


def test_other_settings_are_refused_even_if_the_recipe_file_is_gone(job, finished, tmp_path):
    (shutil.copytree(finished, tmp_path / "run") / "recipe.yaml").unlink()
    assert eartune.finetune(**job, out=tmp_path / "run")["verdict"]["exported"]
    with pytest.raises(EartuneError, match="different seed"):
        eartune.finetune(**job, seed=1, out=tmp_path / "run")
