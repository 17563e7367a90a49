import pytest

from eartune import EartuneError
from eartune.audio.decode import load_audio
from eartune.core.endpoint import Endpoint
from eartune.core.records import SAMPLE_RATE
from eartune.data.read import read_examples
from eartune.synthesis.demo import HELD_OUT_VOICE, demo_texts, prepare_speech
from eartune.synthesis.hosted import HostedVoice
from eartune.synthesis.voices import DEFAULT_VOICES
from eartune.workflows.demo import demo

TEXTS = {"train": ["Start Zorvex.", "Find Quilby."], "test": ["Stop Okiva."]}


@pytest.fixture(autouse=True)
def served_voices(server, monkeypatch):
    """Under the names of the demo's Piper voices, which would have to be downloaded."""

    def open_voice(name):
        voice = HostedVoice(f"tts:{name}", Endpoint(server.url))
        voice.name = name
        return voice

    server.speak = lambda body: server.hum() if body["input"] else b""
    monkeypatch.setattr("eartune.synthesis.demo.open_voices", lambda names: list(map(open_voice, names)))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_test_split_has_new_sentences_but_no_new_words():
    texts = demo_texts()
    assert {split: len(lines) for split, lines in texts.items()} == {"train": 200, "dev": 30, "test": 40}
    assert len(set().union(*texts.values())) == 270
    words = {split: set(" ".join(lines).split()) for split, lines in texts.items()}
    assert words["test"] <= words["train"]


def test_speech_is_written_once_and_replaces_what_a_killed_demo_left(tmp_path):
    (tmp_path / ".speech.123.partial" / "audio").mkdir(parents=True)
    speech = prepare_speech(tmp_path, TEXTS)
    assert set(tmp_path.iterdir()) - {tmp_path / ".lock"} == {speech}
    examples = [example for split in TEXTS for example in read_examples(speech / f"{split}.json")]
    assert [example.text for example in examples] == [*TEXTS["train"], *TEXTS["test"]]
    assert [example.speaker for example in examples] == [*DEFAULT_VOICES, HELD_OUT_VOICE]
    for example in examples:
        assert example.row["synthetic"]
        assert len(load_audio(example.audio[0])) / SAMPLE_RATE == pytest.approx(example.row["duration"])

    (tmp_path / "recipe.yaml").write_text("epochs: 1")
    before = contents(tmp_path)
    assert prepare_speech(tmp_path, TEXTS) == speech
    assert contents(tmp_path) == before


def test_a_failure_halfway_leaves_no_speech_to_be_mistaken_for_finished(tmp_path):
    with pytest.raises(EartuneError, match="silent"):
        prepare_speech(tmp_path, TEXTS | {"test": [""]})
    assert not set(tmp_path.iterdir()) - {tmp_path / ".lock"}


def test_the_opening_words_name_the_speech_as_synthetic_and_promise_what_was_kept(tmp_path, capsys):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(EartuneError):
        demo(tmp_path)
    said = capsys.readouterr().err
    assert "synthetic" in said and "what it kept" in said


@pytest.mark.parametrize("theirs", ["out", "out/notes.txt", "out/run.json", "out/speech/train.json"])
def test_somebody_elses_files_are_left_alone(tmp_path, theirs):
    (tmp_path / theirs).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / theirs).write_text("mine")
    with pytest.raises(EartuneError, match="Choose another --out"):
        demo(tmp_path / "out")
    assert contents(tmp_path) == {tmp_path / theirs: b"mine"}


def test_a_second_demo_cannot_write_the_same_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("eartune.synthesis.demo.open_voices", lambda names: demo(tmp_path))
    with pytest.raises(EartuneError, match="another eartune is writing here"):
        prepare_speech(tmp_path, TEXTS)
