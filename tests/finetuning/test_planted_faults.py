"""A planted fault for each check of a run's data and choices that no other test provokes."""

import pytest
import tones

import eartune
from eartune.core.files import read_json, write_json_lines
from eartune.data.read import read_examples
from eartune.recipe.schema import Recipe
from eartune.results.checks import Checks
from eartune.runs.selection import check_selection, retention, select_checkpoint
from eartune.runs.splits import load_splits
from eartune.tasks.registry import get_task
from eartune.workflows import probe

SENTENCE = "the quick brown fox jumps over the lazy dog"


def problems(checks):
    found = {}
    for check in checks:
        if check["status"] != "passed":
            found[check["code"]] = f"{found.get(check['code'], '')} {check['detail']}"
    return found


@pytest.fixture
def write(tmp_path):
    def manifest(name, count, change=lambda number: {}):
        path = tones.write_set(tmp_path, name, count, seed=len(name))
        write_json_lines(path, [each.row | change(number) for number, each in enumerate(read_examples(path))])
        return path

    return manifest


@pytest.mark.parametrize(
    ("code", "said", "fields", "has_dev"),
    [
        ("dev_set", "Speakers could not be kept apart", {"speaker": None}, False),
        ("held_out_sets", "speaker who is in train", {"speaker": "ann"}, True),
        ("shared_text", "repeat sentences of train", {"text": SENTENCE}, True),
        ("data", "marker", {"text": "<unk>"}, True),
    ],
)
def test_a_fault_in_the_data_is_a_warning(write, code, said, fields, has_dev):
    def found(change):
        held_out = {"dev": write("dev", 4, change) if has_dev else None}
        load_splits([write("train", 12, change)], held_out, get_task("asr"), Recipe(), checks := Checks())
        return problems(checks)

    assert code not in (sound := found(lambda number: {})) or said not in sound[code]
    assert said in found(lambda number: fields if number or code != "data" else {})[code]


def test_a_test_set_that_chose_the_model_is_a_warning(write):
    held_out = dict.fromkeys(("dev", "test"), write("dev", 4))
    load_splits([write("train", 4)], held_out, get_task("asr"), Recipe(), checks := Checks())
    assert "4 test rows" in problems(checks)["flattered_score"]


def test_a_run_that_learns_nothing_from_odd_rows_says_all_that_is_wrong(write, short_whisper, tmp_path):
    def odd(number):
        return {"context": f"Prompt {number}.", "text": "one " * (500 if number == 3 else 1)}

    settings = {"llm.lr": 1e-12, "encoder.train": "frozen", "train.evaluations": 1, "decode.tokens_per_second": 1}
    sets = {"train": write("train", 4, odd), "dev": write("dev", 2)}
    report = eartune.finetune(
        model=short_whisper, **sets, epochs=1, skip_bad=True, settings=settings, out=tmp_path / "run"
    )
    found = problems(report["checks"])
    assert "does not read prompts" in found["prompts"]
    assert "Skipped 1 training row" in found["length"]
    assert "writes capitals" in found["style"]
    assert "none beat the base" in found["selection"]
    assert "just what the base does" in found["outputs_differ"]


def test_a_sound_run_has_none_of_those(finished):
    assert problems(read_json(finished / "report.json")["checks"]).keys() <= {"held_out_sets"}


def test_a_guard_that_every_checkpoint_damages_is_a_warning():
    def change(after, verdict):
        scores = {"baseline": {"value": 10}, "tuned": {"value": after, "higher_is_better": False}}
        return {**scores, "absolute": after - 10, "verdict": verdict, "identical": False}

    damaged = retention(change(20, "worse"), None, 0.15)
    selection = select_checkpoint([1], lambda weights: change(5, "better"), lambda weights: damaged, ())
    check_selection(selection, 0.15, checks := Checks())
    assert list(problems(checks)) == ["guard"]


def test_a_probe_that_cannot_be_fitted_or_sees_only_a_sample_says_so(write, job, tmp_path, monkeypatch):
    sets = {"train": write("train", 8), "dev": write("dev", 4), "task": "classification", "target_field": "text"}
    monkeypatch.setattr(probe, "_MOST_ROWS", 6)
    fitted = eartune.probe(model=job["encoder"], **sets, out=tmp_path / "probe")
    assert "sample of 6" in problems(fitted["checks"])["size"]
    monkeypatch.setattr("eartune.finetuning.stages._MOST_PROBE_ROWS", 1)
    settings = {"train.epochs": 1, "train.evaluations": 1, "connector.align_epochs": 0}
    report = eartune.finetune(**job | sets | {"test": None, "settings": settings}, out=tmp_path / "run")
    assert "needs two labels" in problems(report["checks"])["probe"]
