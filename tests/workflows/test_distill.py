import shutil
from pathlib import Path

import pytest
import soundfile
import tones
from typer.testing import CliRunner

import eartune
from eartune.cli.main import build_app
from eartune.core.errors import EartuneError
from eartune.core.files import write_json_lines
from eartune.results.store import load_predictions
from eartune.runs.run import Run


@pytest.mark.parametrize("split", ["train", "dev", "test"])
def test_known_audio_is_refused_under_another_name_and_format(teacher, teacher_data, tmp_path, split):
    shutil.copyfile(teacher_data["unseen"].parent / "audio/unseen-0.flac", tmp_path / "new.flac")
    soundfile.write(tmp_path / "copy.wav", *soundfile.read(teacher_data[split].parent / f"audio/{split}-2.flac"))
    write_json_lines(tmp_path / "extra.json", [{"audio_filepath": name} for name in ("new.flac", "copy.wav")])
    labelled = {name: teacher_data[name] for name in ("train", "dev", "test")}
    with pytest.raises(EartuneError, match=rf"1 bad row[^$]*line 2: its audio is in {split} \(line 3"):
        eartune.distill(teachers=teacher, unlabelled=tmp_path / "extra.json", **labelled, out=tmp_path / "run")
    assert not (tmp_path / "run/labels").exists()


def test_audio_that_a_teacher_trained_on_is_refused_though_it_is_in_no_set(teacher, teacher_data, tmp_path):
    sets = {"unlabelled": teacher_data["train"], "train": teacher_data["unseen"], "dev": teacher_data["dev"]}
    with pytest.raises(EartuneError, match="a teacher trained on its audio"):
        eartune.distill(teachers=teacher, **sets, out=tmp_path / "run")


def test_unlabelled_files_that_are_left_out_are_counted(teacher, teacher_data, tmp_path, capsys):
    (folder := tmp_path / "calls").mkdir()
    shutil.copy(teacher_data["dev"].parent / "audio/dev-0.flac", folder)
    (folder / "empty.wav").touch()
    sets = {"unlabelled": folder, "train": teacher_data["train"], "dev": teacher_data["dev"]}
    with pytest.raises(EartuneError, match="its audio is in dev"):
        eartune.distill(teachers=teacher, **sets, skip_bad=True, out=tmp_path / "run")
    assert "calls: 1 row skipped as bad" in capsys.readouterr().err


def test_a_student_learns_from_marked_labels_beside_real_ones(teacher, teacher_data, tiny_whisper, tiny_llm, tmp_path):
    truth = load_predictions(teacher_data["unseen"])
    bare = [
        {"audio_filepath": str(teacher_data["unseen"].parent / row["audio_filepath"]), "lang": "en"} for row in truth
    ]
    write_json_lines(tmp_path / "bare.json", bare)
    job = {
        "teachers": teacher,
        "unlabelled": tmp_path / "bare.json",
        "train": teacher_data["train"],
        "dev": teacher_data["dev"],
    }
    job |= {"encoder": tiny_whisper, "llm": tiny_llm, "share": 0.5, "out": tmp_path / "run", "settings": tones.QUICK}
    report = eartune.distill(**job)
    labels = load_predictions(manifest := Path(report["labelling"]["file"]))
    said = {Path(row["audio_filepath"]).name: row["text"] for row in truth}
    assert sum(row["text"] == said[Path(row["audio_filepath"]).name] for row in labels) >= 18
    assert all(row["model_labelled"] for row in labels) and report["dev"]["tuned"]["value"] < 30
    assert report["data"]["train"]["model_labelled_share"] == pytest.approx(0.5, abs=0.05)
    assert "was model-labelled" in report["verdict"]["summary"]
    assert eartune.distill(**job) == report

    write_json_lines(tmp_path / "bare.json", bare[:8])
    with pytest.raises(EartuneError, match="trained on other labels"):
        eartune.distill(**job)
    assert load_predictions(manifest) == labels
    with pytest.raises(EartuneError, match="not distilled"):
        eartune.distill(**job | {"out": teacher})


def test_keep_and_specialize_reach_the_students_run(teacher, teacher_data, tmp_path):
    sets = {"unlabelled": teacher_data["unseen"], "train": teacher_data["train"], "dev": teacher_data["dev"]}
    with pytest.raises(EartuneError, match="gone"):
        eartune.distill(teachers=teacher, **sets, keep=tmp_path / "gone.json", out=tmp_path / "run")
    assert not (tmp_path / "run/labels").exists()

    options = sets | {
        "teacher": teacher,
        "keep": teacher_data["test"],
        "out": tmp_path / "run",
        "epochs": 1,
    }
    words = [f"--{name}={value}" for name, value in options.items()]
    CliRunner().invoke(build_app(), ["distill", *words, "--specialize"], catch_exceptions=False)
    run = Run(tmp_path / "run")
    assert run.recipe().keep.specialize and "keep data" in run.record()["inputs"]
