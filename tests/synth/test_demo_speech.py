from collections import Counter

import pytest

from eartune import EartuneError
from eartune.audio.decode import load_audio
from eartune.core.records import SAMPLE_RATE
from eartune.data.read import read_examples
from eartune.synthesis.demo import HELD_OUT_VOICE, ROWS, TRAINING_VOICES, prepare_speech, script
from eartune.workflows.demo import Line, demo

LINES = [Line("train", "Start Zorvex.", TRAINING_VOICES[0]), Line("test", "Stop Okiva.", TRAINING_VOICES[0])]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_test_split_has_a_new_voice_and_new_sentences_but_no_new_words():
    lines = script(ROWS)
    assert Counter(line.split for line in lines) == ROWS
    assert len({line.text for line in lines}) == len(lines)
    assert all((line.voice == HELD_OUT_VOICE) == (line.split == "test") for line in lines)
    words = {split: {word for line in lines if line.split == split for word in line.text.split()} for split in ROWS}
    assert words["test"] <= words["train"]


def test_speech_is_written_once_and_replaces_what_a_killed_demo_left(tmp_path):
    (tmp_path / ".speech.123.partial" / "audio").mkdir(parents=True)
    speech = prepare_speech(tmp_path, LINES)
    assert set(tmp_path.iterdir()) - {tmp_path / ".lock"} == {speech}
    for line in LINES:
        [example] = read_examples(speech / f"{line.split}.json")
        assert (example.text, example.speaker, example.row["synthetic"]) == (line.text, line.voice, True)
        assert len(load_audio(example.audio[0])) / SAMPLE_RATE == pytest.approx(example.row["duration"])

    (tmp_path / "recipe.yaml").write_text("epochs: 1")
    before = contents(tmp_path)
    assert prepare_speech(tmp_path, LINES) == speech
    assert contents(tmp_path) == before


def test_a_failure_halfway_leaves_no_speech_to_be_mistaken_for_finished(tmp_path):
    with pytest.raises(EartuneError, match="silent"):
        prepare_speech(tmp_path, [LINES[0], LINES[1]._replace(text="")])
    assert not set(tmp_path.iterdir()) - {tmp_path / ".lock"}


@pytest.mark.parametrize("theirs", ["out", "out/notes.txt", "out/run.json", "out/speech/train.json"])
def test_somebody_elses_files_are_left_alone(tmp_path, theirs):
    (tmp_path / theirs).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / theirs).write_text("mine")
    with pytest.raises(EartuneError, match="Choose another --out"):
        demo(tmp_path / "out")
    assert contents(tmp_path) == {tmp_path / theirs: b"mine"}


def test_a_second_demo_cannot_write_the_same_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("eartune.workflows.demo.open_voices", lambda names: demo(tmp_path))
    with pytest.raises(EartuneError, match="another eartune is writing here"):
        prepare_speech(tmp_path, LINES)
