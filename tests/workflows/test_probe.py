import shutil

import pytest

import eartune
from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import read_json, write_json, write_json_lines
from eartune.data.read import read_examples
from eartune.decoding.probe import PROBE_FILE
from eartune.reporting.summary import describe_run


def rows_of(file):
    return [example.row for example in read_examples(file)]


@pytest.fixture
def sets(guide_files):
    return {split: guide_files / f"{split}.json" for split in ("train", "dev", "test")}


@pytest.fixture
def runs(follow, guide_files):
    follow("classification")
    return guide_files / "runs"


@pytest.mark.parametrize(
    ("features", "options"), [("pooled", {"task": "detection", "target_field": "alarm"}), ("scores", {})]
)
def test_a_moved_probe_gives_eval_the_scores_that_it_reported(runs, sets, tmp_path, features, options):
    result = eartune.probe(runs / "labels", **sets, out=tmp_path / "probe", features=features, **options)
    assert (result["features"], result["test"]["metrics"]["accuracy"]["value"]) == (features, 100)
    moved = (tmp_path / "probe").rename(tmp_path / "moved")
    assert {file.suffix for file in moved.iterdir() if file.is_file()} == {".json", ".safetensors", ".npz"}
    assert eartune.eval(moved, sets["test"], tmp_path / "p.jsonl")["value"] == result["test"]["value"]
    for again, first in zip(
        rows_of(tmp_path / "p.jsonl"), rows_of(moved / "predictions/test.probe.jsonl"), strict=True
    ):
        assert again["scores"] == pytest.approx(first["scores"], abs=1e-3)
        assert ("label_score" in again) == bool(options)


def test_held_out_labels_never_move_the_weights(short_whisper, sets, tmp_path):
    write_json_lines(wrong := tmp_path / "wrong.json", [row | {"label": "one"} for row in rows_of(sets["test"])])
    results = [
        eartune.probe(short_whisper, **sets | {"test": test}, out=tmp_path / test.stem)
        for test in (sets["test"], wrong)
    ]
    assert [result["test"]["value"] for result in results] == [100, 25]
    assert len({(tmp_path / name / "probe.safetensors").read_bytes() for name in ("test", "wrong")}) == 1


def test_a_run_shows_the_probe_beside_the_fine_tune(runs):
    report = read_json(runs / "labels/report.json")
    assert report["probe"]["test"]["value"] == 100
    assert "Probe  accuracy 100.0" in describe_run(report)
    report["test"]["tuned"]["value"] = 90
    assert "better than the fine-tune" in describe_run(report)
    assert read_json(runs / "rating/report.json")["probe"] is None


def test_mistakes_are_refused_and_nothing_is_overwritten(runs, short_whisper, sets, tmp_path):
    with pytest.raises(EartuneError, match="not overwritten"):
        eartune.probe(short_whisper, **sets, out=runs / "labels")
    with pytest.raises(UsageError, match="cannot do regression"):
        eartune.probe(short_whisper, **sets, out=tmp_path / "a", task="regression")
    with pytest.raises(EartuneError, match="two labels or more"):
        eartune.probe(short_whisper, **sets, out=tmp_path / "a", target_field="target_lang")
    assert not (tmp_path / "a").exists()
    with pytest.raises(UsageError, match="only chooses among four, one"):
        eartune.eval(runs / "probe", sets["test"], tmp_path / "p.jsonl", task="asr")
    with pytest.raises(UsageError, match="only chooses among"):
        eartune.eval(runs / "probe", sets["test"], tmp_path / "p.jsonl", task="detection", target_field="alarm")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "newer eartune"),
        ({"labels": ["a"]}, "names 1 labels"),
        ({"base": None}, "malformed"),
        ({"base": {"name": "gone", "revision": None, "fingerprint": ""}}, "gone is not there"),
    ],
)
def test_a_damaged_probe_is_named(runs, sets, tmp_path, change, message):
    file = shutil.copytree(runs / "probe", tmp_path / "probe") / PROBE_FILE
    write_json(file, read_json(file) | change)
    with pytest.raises(EartuneError, match=message):
        eartune.eval(file.parent, sets["test"], tmp_path / "p.jsonl")
