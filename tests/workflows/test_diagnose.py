"""Each case is planted in a real run, or in the rows that one is diagnosed on."""

import shutil

import numpy as np
import pytest
from next_command import run_next

import eartune
from eartune import EartuneError
from eartune.audio.decode import write_audio
from eartune.core.files import read_json, write_json, write_json_lines
from eartune.data.read import read_examples
from eartune.models.processor import Processor
from eartune.reporting.advice import describe_diagnosis

DIGITS = {"one": "1", "two": "2", "three": "3", "four": "4"}


def rewritten(source, out, change):
    write_json_lines(out, [each.row | change(index, each.row) for index, each in enumerate(read_examples(source))])
    return out


def planted(job, out, settings=None, **changes):
    return eartune.finetune(
        **job | {"test": None, "out": out, "settings": job["settings"] | (settings or {})} | changes
    )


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
    assert stored["summary"] == "Seen, though not shown to cost anything on dev: text on silence."
    page = (healthy / "report.html").read_text()
    assert "Text on silence, untrained baseline" in page and "Text on silence, tuned" in page
    assert "tuned 4 of 4" in describe_diagnosis(fresh)
    assert before == {file: file.stat().st_mtime_ns for file in healthy.rglob("*")}


def test_faults_that_show_on_other_dev_rows(healthy, small_data, tmp_path):
    def cases(change, **options):
        dev = rewritten(small_data["dev"], tmp_path / "dev.json", change)
        return eartune.diagnose(healthy, dev=dev, rows=32, **options)["cases"]

    assert cases(lambda _, row: {"text": DIGITS[row["text"]]}) == ["style mismatch"]
    russian = dict(zip(DIGITS, ("один", "два", "три", "четыре"), strict=True))
    assert cases(lambda _, row: {"text": russian[row["text"]]}) == ["wrong script"]
    write_audio(tmp_path / "quiet.wav", np.zeros(8000))
    quiet = {"audio_filepath": str(tmp_path / "quiet.wav"), "text": ""}
    assert cases(lambda index, _: {} if index else quiet) == ["text on silence"]


def test_memorising(small_job, small_data, tmp_path):
    # Train has only three of the four words, and the model learns those by heart.
    write_json_lines(
        tmp_path / "train.json", [each.row for each in read_examples(small_data["train"]) if each.text != "four"]
    )
    report = planted(small_job, tmp_path / "run", train=tmp_path / "train.json")
    (finding,) = (each for each in report["diagnosis"]["findings"] if each["status"] == "warning")
    assert finding["case"] == "memorising"
    assert "eartune distill" in " ".join(finding["can_work"]) and "epochs" in " ".join(finding["cannot_work"])
    assert "Relabelling" not in " ".join(finding["cannot_work"])


def test_underfitting(small_job, small_data, tmp_path):
    # The second word cannot be heard, and a few epochs are too few to learn it by heart.
    rng = np.random.default_rng(0)
    longer = lambda _, row: {"text": f"{row['text']} {rng.choice(list(DIGITS))}"}  # noqa: E731
    sets = {name: rewritten(small_data[name], tmp_path / f"{name}.json", longer) for name in ("train", "dev")}
    assert planted(small_job, tmp_path / "run", **sets)["diagnosis"]["cases"] == ["underfitting"]


def test_not_listening_in_a_run_that_exported_nothing(small_job, small_data, tmp_path):
    # Each pitch goes with each word equally often.
    unrelated = lambda index, _: {"text": list(DIGITS)[index // 4 % 4]}  # noqa: E731
    sets = {name: rewritten(small_data[name], tmp_path / f"{name}.json", unrelated) for name in ("train", "dev")}
    report = planted(small_job, tmp_path / "run", {"connector.align_epochs": 0}, **sets)
    assert report["diagnosis"]["cases"] == ["not listening"]
    assert not report["verdict"]["exported"]
    assert (report["verdict"]["headline"], report["verdict"]["tone"]) == ("No model exported", "bad")
    assert "Not listening" in run_next(report, tmp_path / "run")
    again = eartune.diagnose(tmp_path / "run", rows=16)
    assert again["cases"] == ["not listening"]
    assert again["listening"] == pytest.approx(report["diagnosis"]["listening"], rel=0.02)


def test_loops(small_job, tmp_path, monkeypatch):
    # A fault of other trainers: the terminator is never taught.
    monkeypatch.setattr(Processor, "target_ids", lambda self, _, text: self.tokenize(f" {text}" * 2))
    assert planted(small_job, tmp_path / "run")["diagnosis"]["cases"] == ["loops"]


def test_empty_targets_cure_text_on_silence(small_job, tmp_path):
    rng, rows = np.random.default_rng(0), []
    for index in range(16):
        write_audio(tmp_path / f"{index}.wav", rng.normal(size=rng.integers(6000, 40000)) * 0.003 * (index % 4 > 0))
        rows.append({"audio_filepath": f"{index}.wav", "text": "", "lang": "en"})
    write_json_lines(tmp_path / "quiet.json", rows)
    silence = planted(small_job, tmp_path / "run", train=[small_job["train"], tmp_path / "quiet.json"])["diagnosis"][
        "silence"
    ]
    assert silence["tuned"]["with_text"] <= 1 < silence["baseline"]["with_text"]


def test_a_run_that_does_not_record_its_training_rows(healthy, small_data, tmp_path):
    old = shutil.copytree(healthy, tmp_path / "old")
    (old / "train-sample.jsonl").unlink()
    write_json(old / "report.json", {k: v for k, v in read_json(old / "report.json").items() if k != "diagnosis"})
    with pytest.raises(EartuneError, match="Give --train"):
        eartune.diagnose(old)
    with pytest.raises(EartuneError, match="is the run's dev"):
        eartune.diagnose(old, train=small_data["dev"])
    # Rows that were split off as dev did not train, so they are left out.
    assert eartune.diagnose(old, train=[small_data["train"], f"{small_data['dev']}:0.5"])["train"]["rows"] == 64
    with pytest.raises(EartuneError, match="not a finished run"):
        eartune.diagnose(tmp_path)
