"""Sources as users have them, through the verbs that load a model. The audio is synthetic tones."""

import os
import shutil
import sys

import pytest
from recordings import record

import eartune
from eartune.audio.decode import load_audio
from eartune.data.read import read_examples


def test_a_folder_with_a_link_and_videos_is_read_whole(tmp_path, data):
    wave = load_audio(read_examples(data["dev"])[0].audio[0])
    for name in ("set/a.mov", "set/b.mkv", "far/c.m4a"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        record(tmp_path / name, wave)
        (tmp_path / name).with_suffix(".txt").write_text("one")
    (tmp_path / "set/linked").symlink_to(tmp_path / "far")
    summary = eartune.data_check(tmp_path / "set")
    assert (summary["rows"], summary["problems"], summary["unread_files"]) == (3, [], 0)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode file names")
def test_a_run_on_names_that_are_not_utf8_and_a_column_that_one_file_has(tmp_path, data, job):
    rows, stem = read_examples(data["train"]), os.fsdecode(b"caf\xe9")
    for number, example in enumerate(rows[:16]):
        clip = tmp_path / "set" / ("train" if number < 8 else "dev") / f"{stem}{number}.flac"
        clip.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(example.audio[0].path, clip)
        clip.with_suffix(".txt").write_text(example.text)
    eartune.data_convert(tmp_path / "set", manifest := tmp_path / "set.json")
    dev = [example.audio for example in read_examples(f"{tmp_path}/set#dev")]
    assert [example.audio for example in read_examples(f"{manifest}#dev")] == dev
    table = tmp_path / "class.csv"
    table.write_text("\n".join(["audio,text,Student", *(f"{row.audio[0].path},{row.text},al" for row in rows[16:20])]))

    sets = {"train": [f"{manifest}#train", table], "dev": f"{tmp_path}/set#dev", "test": None}
    run = job | sets | {"settings": job["settings"] | {"train.epochs": 1}, "columns": {"speaker": "Student"}}
    report = eartune.finetune(**run, out=tmp_path / "run")
    assert [report["data"]["train"][name] for name in ("rows", "speakers")] == [12, 1]
    assert (tmp_path / "run/report.html").stat().st_size
    assert eartune.finetune(**run, out=tmp_path / "run")["dev"] == report["dev"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have only Unicode file names")
def test_eval_of_a_name_that_is_not_utf8_is_stored_and_scored_again(tmp_path, data, short_whisper):
    (tmp_path / "set").mkdir()
    shutil.copy(read_examples(data["dev"])[0].audio[0].path, clip := tmp_path / "set" / os.fsdecode(b"\xff.flac"))
    clip.with_suffix(".txt").write_text("one")
    first, again = (eartune.eval(short_whisper, tmp_path / "set", tmp_path / "a.jsonl", language="en") for _ in "12")
    assert first["value"] == again["value"] == eartune.score(tmp_path / "a.jsonl")["value"]
    assert read_examples(tmp_path / "a.jsonl")[0].audio[0].path == str(clip)
