"""Each case is planted, in a real run where a tiny model can have it, and otherwise in a real run's predictions."""

import re
import shutil

import numpy as np
import pytest
from typer.main import get_command

import eartune
from eartune import EartuneError
from eartune.audio.decode import write_audio
from eartune.cli.main import build_app
from eartune.core.files import read_json, write_json, write_json_lines
from eartune.data.read import read_examples
from eartune.models.processor import Processor
from eartune.recipe.load import load_recipe
from eartune.recipe.schema import Recipe
from eartune.reporting.advice import diagnosis_lines
from eartune.results.diagnosis import Evidence, diagnose_rows
from eartune.results.remedies import REMEDIES
from eartune.tasks.registry import get_task

DIGITS = {"one": "1", "two": "2", "three": "3", "four": "4"}


def rewritten(source, out, change):
    write_json_lines(out, [each.row | change(index, each.row) for index, each in enumerate(read_examples(source))])
    return out


def planted(job, out, settings=None, **changes):
    return eartune.finetune(
        **job | {"test": None, "out": out, "settings": job["settings"] | (settings or {})} | changes
    )


def predictions(pairs, field="text"):
    return [{"id": str(index), field: said, "pred_text": heard} for index, (said, heard) in enumerate(pairs)]


def named(train, dev, task="asr", **evidence):
    evidence = {"baseline": None, "listening": None, "silence": {}} | evidence
    return diagnose_rows(get_task(task), Evidence(train, dev, **evidence))


def test_a_healthy_run_raises_no_alarm_and_reports_silence(healthy):
    before = {file: file.stat().st_mtime_ns for file in healthy.rglob("*")}
    stored, fresh = read_json(healthy / "report.json")["diagnosis"], eartune.diagnose(healthy)
    assert stored["cases"] == fresh["cases"] == []
    assert (stored["train"]["rows"], fresh["train"]["rows"]) == (32, 64)
    assert fresh["listening"] == pytest.approx(stored["listening"], rel=0.01)
    assert {side: own["clips"] for side, own in stored["silence"].items()} == {"baseline": 4, "tuned": 4}
    # It was never shown silence, so it writes a word for it.
    assert stored["silence"]["tuned"]["with_text"] == 4
    assert [(each["case"], each["status"]) for each in stored["findings"]] == [("text on silence", "note")]
    page = (healthy / "report.html").read_text()
    assert "Text on silence, untrained baseline" in page and "Text on silence, tuned" in page
    assert "tuned 4 of 4" in "\n".join(diagnosis_lines(fresh))
    assert before == {file: file.stat().st_mtime_ns for file in healthy.rglob("*")}


def test_faults_that_show_on_other_dev_rows(healthy, data, tmp_path):
    def cases(change, **options):
        dev = rewritten(data["dev"], tmp_path / "dev.json", change)
        return eartune.diagnose(healthy, dev=dev, rows=32, **options)["cases"]

    assert cases(lambda _, row: {"text": DIGITS[row["text"]]}) == ["style mismatch"]
    russian = dict(zip(DIGITS, ("один", "два", "три", "четыре"), strict=True))
    assert cases(lambda _, row: {"text": russian[row["text"]]}) == ["wrong script"]
    write_audio(tmp_path / "quiet.wav", np.zeros(8000))
    quiet = {"audio_filepath": str(tmp_path / "quiet.wav"), "text": ""}
    assert cases(lambda index, _: {} if index else quiet) == ["text on silence"]


def test_memorising(job, data, tmp_path):
    # Train has only three of the four words, and the model learns those by heart.
    write_json_lines(
        tmp_path / "train.json", [each.row for each in read_examples(data["train"]) if each.text != "four"]
    )
    report = planted(job, tmp_path / "run", train=tmp_path / "train.json")
    (finding,) = (each for each in report["diagnosis"]["findings"] if each["status"] == "warning")
    assert finding["case"] == "memorising"
    assert "eartune distill" in " ".join(finding["can_work"]) and "epochs" in " ".join(finding["cannot_work"])


def test_underfitting(job, data, tmp_path):
    # The second word cannot be heard, and a few epochs are too few to learn it by heart.
    rng = np.random.default_rng(0)
    longer = lambda _, row: {"text": f"{row['text']} {rng.choice(list(DIGITS))}"}  # noqa: E731
    sets = {name: rewritten(data[name], tmp_path / f"{name}.json", longer) for name in ("train", "dev")}
    assert planted(job, tmp_path / "run", **sets)["diagnosis"]["cases"] == ["underfitting"]


def test_not_listening_in_a_run_that_exported_nothing(job, data, tmp_path):
    # Each pitch goes with each word equally often.
    unrelated = lambda index, _: {"text": list(DIGITS)[index // 4 % 4]}  # noqa: E731
    sets = {name: rewritten(data[name], tmp_path / f"{name}.json", unrelated) for name in ("train", "dev")}
    report = planted(job, tmp_path / "run", {"connector.align_epochs": 0}, **sets)
    assert report["diagnosis"]["cases"] == ["not listening"]
    assert not report["verdict"]["exported"]
    again = eartune.diagnose(tmp_path / "run", rows=16)
    assert again["cases"] == ["not listening"]
    assert again["listening"] == pytest.approx(report["diagnosis"]["listening"], rel=0.02)


def test_loops(job, tmp_path, monkeypatch):
    # A fault of other trainers: the terminator is never taught.
    monkeypatch.setattr(Processor, "target_ids", lambda self, _, text: self.tokenize(f" {text}" * 2))
    assert planted(job, tmp_path / "run")["diagnosis"]["cases"] == ["loops"]


def test_empty_targets_cure_text_on_silence(job, tmp_path):
    rng, rows = np.random.default_rng(0), []
    for index in range(16):
        write_audio(tmp_path / f"{index}.wav", rng.normal(size=rng.integers(6000, 40000)) * 0.003 * (index % 4 > 0))
        rows.append({"audio_filepath": f"{index}.wav", "text": "", "lang": "en"})
    write_json_lines(tmp_path / "quiet.json", rows)
    silence = planted(job, tmp_path / "run", train=[job["train"], tmp_path / "quiet.json"])["diagnosis"]["silence"]
    assert silence["tuned"]["with_text"] <= 1 < silence["baseline"]["with_text"]


def test_a_run_that_does_not_record_its_training_rows(healthy, data, tmp_path):
    old = shutil.copytree(healthy, tmp_path / "old")
    (old / "train-sample.jsonl").unlink()
    write_json(old / "report.json", {k: v for k, v in read_json(old / "report.json").items() if k != "diagnosis"})
    with pytest.raises(EartuneError, match="Give --train"):
        eartune.diagnose(old)
    with pytest.raises(EartuneError, match="is the run's dev"):
        eartune.diagnose(old, train=data["dev"])
    # Rows that were split off as dev did not train, so they are left out.
    assert eartune.diagnose(old, train=[data["train"], f"{data['dev']}:0.5"])["train"]["rows"] == 64
    with pytest.raises(EartuneError, match="not a finished run"):
        eartune.diagnose(tmp_path)


def test_true_repeats_and_small_gaps_are_no_fault():
    right = predictions([("no no no no no no no no no no no no", "no no no no no no no no no no no no")] * 20)
    assert named(right, right)["findings"] == []
    # One miss in twelve is within chance of none in twenty.
    few = predictions([("yes", "yes")] * 11 + [("no", "yes")], "label")
    assert named(predictions([("yes", "yes"), ("no", "no")] * 10, "label"), few, "classification")["cases"] == []


def test_a_style_that_training_lost_counts_when_the_guard_shows_it():
    tuned, base = predictions([("open the door", "open the door")] * 10), predictions([("", "Open the door.")] * 10)
    assert [each["status"] for each in named(tuned, tuned, baseline=base)["findings"]] == ["note"]
    assert named(tuned, tuned, baseline=base, guard_is_worse=True)["cases"] == ["style mismatch"]


def test_text_on_silence_counts_when_training_caused_it():
    rows, silence = predictions([("yes", "yes")] * 10), {"baseline": ["", "."], "tuned": ["you", "you"]}
    assert named(rows, rows, baseline=rows, silence=silence)["cases"] == ["text on silence"]
    assert named(rows, rows, baseline=None, silence=silence)["cases"] == []


@pytest.mark.parametrize(
    ("task", "field"), [("classification", "label"), ("detection", "label"), ("regression", "score")]
)
def test_fit_is_judged_in_tasks_with_other_scales(task, field):
    right = predictions([("0", "0"), ("1", "1")] * 20, field)
    chance = predictions([("0", "0"), ("1", "1"), ("0", "1"), ("1", "0")] * 10, field)
    assert [named(*sets, task)["cases"] for sets in ((right, right), (right, chance), (chance, chance))] == [
        [],
        ["memorising"],
        ["underfitting"],
    ]


def test_every_lever_is_a_real_command_or_setting():
    text, verbs = (
        " ".join(lever for case in REMEDIES.values() for kind in case for lever in kind),
        get_command(build_app()),
    )
    assert set(re.findall(r"`eartune ([a-z]+)", text)) <= verbs.commands.keys()
    options = {name for parameter in verbs.commands["finetune"].params for name in parameter.opts}
    assert set(re.findall(r"--[a-z-]+", text)) <= options
    assert set(re.findall(r"\b[a-z]+\.(?!json)[a-z_]+\b", text)) <= Recipe().flat().keys()
    for name, value in re.findall(r"([a-z]+\.[a-z_]+)=(\w+)", text):
        load_recipe(None, {name: value})
