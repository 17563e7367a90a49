import shutil
from pathlib import Path

import pytest
import tones
from made_up_run import make_kept, make_kept_run
from next_command import next_words, run_next

from eartune.core.files import write_json_lines
from eartune.reporting.next_command import next_command
from eartune.results.store import load_predictions
from eartune.runs.run import Run


@pytest.mark.parametrize("name", ["it's $HOME; `here`", "-run"])
def test_the_summary_ends_with_a_command_that_tries_the_model(healthy, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = Run(shutil.copytree(healthy, Path(name)))
    assert run_next(run.report(), run.folder).strip() in tones.PITCHES


def test_a_row_brings_its_own_question_and_moved_audio_is_not_named(healthy, tmp_path):
    run = Run(shutil.copytree(healthy, tmp_path / "run"))
    dev, question = run.predictions_file("dev", "tuned"), "--What's $(that)?"
    write_json_lines(dev, [row | {"context": question} for row in load_predictions(dev)])
    assert question in next_words(run.report(), run.folder) and run_next(run.report(), run.folder)
    write_json_lines(dev, [row | {"audio_filepath": "/gone.wav"} for row in load_predictions(dev)])
    assert "Usage" in run_next(run.report(), run.folder)


def test_after_a_refusal_for_what_was_lost_it_says_how_to_train_again(tmp_path):
    run, report = make_kept_run(tmp_path, make_kept(["punctuation"]))
    options = "--keep AUDIO, --set keep.weight=6, --epochs 2 or --specialize"
    assert next_command(report, run) == f"repeat the command with a new --out, and with {options}"
