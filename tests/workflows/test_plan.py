import pytest
from typer.testing import CliRunner

import eartune
from eartune.cli.main import build_app
from eartune.core.files import read_json, write_json_lines
from eartune.data.read import read_examples
from eartune.reporting.advice import describe_plan


def test_the_plan_is_the_run_that_follows_and_leaves_no_trace(small_job, healthy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plan, report = eartune.plan(**small_job, out=tmp_path / "new/run", price=3600), read_json(healthy / "report.json")
    assert not list(tmp_path.iterdir())
    assert plan["data"] == report["data"] and plan["branch"]["name"] == "labelled"
    assert plan["measurement"]["metric"] == report["test"]["tuned"]["metric"]
    assert plan["run"]["steps"] == report["plan"]["steps"] == report["curves"]["candidates"][-1]["step"]
    stages = plan["run"]["seconds"]
    assert all(stages[name] > 0 for name in ("alignment", "steps", "baselines", "candidates", "test", "export"))
    assert plan["run"]["cost"] == pytest.approx(sum(stages.values()))
    page = describe_plan(plan)
    assert "not a prediction" in page and "https://github.com/NVIDIA-NeMo" in page


def test_the_command_takes_finetunes_options_and_finds_leaks(small_data, tiny_whisper, tmp_path):
    rows = [each.row | {"synthetic": True} for each in read_examples(small_data["train"])]
    write_json_lines(tmp_path / "train.json", [*rows, read_examples(small_data["test"])[0].row])
    sets = ["--train", tmp_path / "train.json", "--dev", small_data["dev"], "--test", small_data["test"]]
    options = ["--model", tiny_whisper, "--epochs", 2, "--set", "lora.rank=4", "--devices", 2, "--price", 1]
    done = CliRunner().invoke(build_app(), list(map(str, ["plan", *sets, *options])), catch_exceptions=False)
    page = " ".join(done.stdout.split())
    assert "Left 1 row out of training, because their audio is in test" in page
    assert "Most of the training speech is synthetic" in page and "in 2 epochs" in page and "among 2 devices" in page


def test_a_plan_for_a_test_set_alone(small_data, tiny_whisper, tmp_path):
    write_json_lines(tmp_path / "test.json", [each.row for each in read_examples(small_data["test"])[:5]])
    plan = eartune.plan(model=tiny_whisper, test=tmp_path / "test.json", task="classification", target_field="text")
    assert plan["branch"]["name"] == "test only" and plan["run"] is None and plan["data"]["train"] is None
    assert "none: too little to test (5 rows)" in describe_plan(plan)
