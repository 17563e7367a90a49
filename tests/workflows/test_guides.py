"""Each guide's commands run as written, and its model learns the toy language."""

import pytest
from guides import GUIDES

from eartune.core.files import read_json
from eartune.data.read import read_examples

# The run that each guide makes, its metric, and the range in which a model that has learned scores.
RUNS = [
    ("domain-asr", "domain", "wer", 0, 25),
    ("new-language", "czech", "wer", 0, 25),
    ("translation", "translate", "chrf", 75, 100),
    ("qa", "qa", "f1", 75, 100),
    ("classification", "labels", "accuracy", 75, 100),
    ("classification", "events", "micro_f1", 75, 100),
    ("classification", "rating", "pearson", 0.75, 1),
    ("detection", "alarm", "eer", 0, 10),
]


def test_every_guide_is_run():
    assert {guide.stem for guide in GUIDES.glob("*.md")} == {guide for guide, *_ in RUNS}


@pytest.mark.parametrize(("guide", "run", "metric", "low", "high"), RUNS)
def test_a_guide_runs_and_its_model_learns(follow, guide_files, guide, run, metric, low, high):
    assert set(follow(guide)) == {0}
    report = read_json(guide_files / "runs" / run / "report.json")
    tuned = report[report["verdict"]["basis"]]["tuned"]
    assert tuned["metric"] == metric
    assert low <= round(tuned["value"], 6) <= high
    has_picture = report["task"] not in ("asr", "translation", "qa")
    assert ('id="answers"' in (guide_files / "runs" / run / "report.html").read_text("utf-8")) == has_picture


def test_windows_find_a_short_event_in_a_long_clip(follow, guide_files):
    follow("detection")
    rows = [example.row for example in read_examples(guide_files / "long.jsonl")]
    assert [row["label_score"] > 0 for row in rows] == [True, False, False]
    assert [row["pred_text"] for row in rows] == ["yes", "no", "no"]
