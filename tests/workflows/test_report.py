import re
import shutil

import numpy as np
import pytest
from made_up_run import make_run

import eartune
from eartune import EartuneError
from eartune.audio.decode import write_audio
from eartune.core.files import write_json, write_json_lines
from eartune.core.records import SAMPLE_RATE
from eartune.reporting import clips
from eartune.reporting.summary import describe_run
from eartune.results.store import load_predictions
from eartune.runs.run import Run


def rebuilt(run):
    eartune.report(run.folder)
    return run.page.read_text("utf-8")


def embedded(page):
    return re.findall(r'src="(data:audio[^"]+)"', page)


def test_the_page_is_rebuilt_from_the_stored_report(tmp_path):
    run, report = make_run(tmp_path)
    run.page.write_text("stale")
    assert eartune.report(run.folder)["verdict"] == report["verdict"]
    assert f"<h1>{report['verdict']['headline']}</h1>" in run.page.read_text("utf-8")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no report.json here"),
        ('{"format_version": 1, "ver', "not valid JSON"),
        ("[]", "no format_version"),
        ('{"format_version": 2}', "newer eartune wrote this report .*Upgrade eartune"),
        ('{"format_version": 1}', "missing or malformed"),
    ],
)
def test_an_unusable_report_is_refused_and_the_old_page_kept(tmp_path, content, cause):
    (tmp_path / "report.html").write_text("old")
    if content:
        (tmp_path / "report.json").write_text(content)
    with pytest.raises(EartuneError, match=cause):
        eartune.report(tmp_path)
    assert (tmp_path / "report.html").read_text() == "old"


@pytest.mark.parametrize(
    ("damage", "note"),
    [
        (lambda folder: (folder / "tone.wav").unlink(), "Audio missing: tone.wav has moved"),
        (lambda folder: (folder / "tone.wav").write_text("not audio"), "Audio unreadable: tone.wav"),
        (lambda folder: shutil.rmtree(folder / "run" / "predictions"), "Audio missing: this row"),
    ],
)
def test_lost_audio_is_said_to_be_lost(tmp_path, damage, note):
    run, _ = make_run(tmp_path)
    damage(tmp_path)
    page = rebuilt(run)
    assert note in page
    assert "close the door" in page
    assert not embedded(page)
    assert str(tmp_path) not in page


@pytest.mark.parametrize("name_is_taken", [False, True])
def test_clips_inside_a_run_are_found_after_it_moves(tmp_path, name_is_taken):
    (inside := tmp_path / "run/speech/a.wav").parent.mkdir(parents=True)
    run, _ = make_run(tmp_path, audio_filepath=str(inside))
    (tmp_path / "tone.wav").rename(inside)
    before = embedded(rebuilt(run))
    (tmp_path / "archive").mkdir()
    moved = Run(run.folder.rename(tmp_path / "archive/first try"))
    moved.page.unlink()
    if name_is_taken:
        inside.parent.mkdir(parents=True)
        write_audio(inside, np.zeros(4 * SAMPLE_RATE))
        run.record_file.write_text("{}")
    assert before and embedded(rebuilt(moved)) == before


def test_a_file_of_the_same_name_in_the_run_does_not_stand_in_for_one_from_elsewhere(tmp_path):
    run, _ = make_run(tmp_path)
    (tmp_path / "tone.wav").rename(run.folder / "tone.wav")
    assert not embedded(rebuilt(run))


@pytest.mark.parametrize(
    ("fields", "damage"),
    [
        ({}, lambda folder: (folder / "tone.wav").unlink()),
        ({}, lambda folder: write_audio(folder / "tone.wav", np.zeros(4 * SAMPLE_RATE))),
        ({}, lambda folder: shutil.rmtree(folder / "run/predictions")),
        ({"audio_filepath": "gone.wav", "context": "Who?"}, lambda folder: shutil.rmtree(folder / "run/predictions")),
    ],
)
def test_a_page_is_never_made_poorer_unasked(tmp_path, capsys, fields, damage):
    run, _ = make_run(tmp_path, [("a", "b", "a")], **fields)
    before = rebuilt(run)
    assert rebuilt(run) == before and not capsys.readouterr().err
    damage(tmp_path)
    assert rebuilt(run) == before
    assert "report.html is kept as it is" in capsys.readouterr().err
    run.page.unlink()
    assert rebuilt(run) != before


def test_a_row_never_gets_the_audio_of_one_that_took_its_place(tmp_path):
    run, _ = make_run(tmp_path, [("a", "b", "a"), ("c", "c", "c")], splits=("dev",))
    file = run.predictions_file("dev", "tuned")
    write_json_lines(file, load_predictions(file)[1:])
    assert not embedded(rebuilt(run))


def test_audio_stops_at_the_budget_and_the_verdicts_split_is_served_first(tmp_path, monkeypatch):
    run, _ = make_run(tmp_path)
    whole = sum(map(len, embedded(rebuilt(run))))
    monkeypatch.setattr(clips, "AUDIO_BUDGET_BYTES", whole // 2)
    test_rows, dev_rows = rebuilt(run).split("Dev rows")
    assert sum(map(len, embedded(test_rows))) == whole // 2
    assert not embedded(dev_rows)
    assert "left out to keep this file small" in dev_rows


def test_every_clip_of_a_row_is_embedded_and_a_long_one_is_cut(tmp_path):
    write_audio(tmp_path / "long.wav", np.zeros(70 * SAMPLE_RATE))
    both = [str(tmp_path / "tone.wav"), str(tmp_path / "long.wav")]
    run, _ = make_run(tmp_path, [("a", "b", "a")], splits=("dev",), audio_filepath=both, offset=None, duration=None)
    page = rebuilt(run)
    short, long = map(len, embedded(page))
    assert long / short == pytest.approx(30 / 4, rel=0.1)
    assert "The first 30 s only." in page


def test_a_run_with_flat_scores_and_no_usable_curve_still_gets_a_page(tmp_path):
    run, report = make_run(tmp_path, [("yes", "yes", "yes")] * 3, splits=("dev",))
    write_json(run.report_file, report | {"curves": {"loss": [[1, float("nan")]], "candidates": []}})
    page = rebuilt(run)
    assert "<h1>No measurable change" in page
    assert "No row got worse." in page


@pytest.mark.parametrize(
    ("task", "texts", "figure"),
    [
        ("qa", [("the red door", "a door", "the red door")] * 8, "100.0"),
        ("multilabel", [("cough, laugh", "cough", "cough, laugh"), ("laugh", "cough", "laugh")] * 4, "100.0"),
        ("regression", [(str(grade), str(grade % 3), str(grade)) for grade in range(8)], "1.000"),
    ],
)
def test_each_kind_of_metric_is_shown_on_its_own_scale(tmp_path, task, texts, figure):
    run, report = make_run(tmp_path, texts, task)
    assert f"<b>{figure}{'' if task == 'regression' else '%'}</b>tuned" in rebuilt(run)
    assert f"tuned {figure} [" in describe_run(report)
