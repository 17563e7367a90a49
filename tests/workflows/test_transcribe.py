import shutil

import numpy as np
import pytest
import tones

import eartune
from eartune import EartuneError
from eartune.audio.decode import load_audio, write_audio
from eartune.cli.main import build_app
from eartune.core.files import read_json
from eartune.data.read import read_examples


def test_transcribe_takes_files_and_folders(finished, data, tmp_path, cli):
    for index in (0, 1):
        shutil.copy(data["test"].parent / f"audio/test-{index}.flac", tmp_path)
    (tmp_path / "notes.txt").write_text("not audio")
    assert cli("transcribe", "--model", finished, tmp_path / "test-1.flac").stdout == "two\n"
    assert [entry["text"] for entry in eartune.transcribe(finished, tmp_path)["transcripts"]] == ["one", "two"]
    missing = cli("transcribe", "--model", finished, tmp_path / "gone.wav")
    assert missing.returncode == 1 and "gone.wav" in missing.stderr and "Traceback" not in missing.stderr


def test_audio_longer_than_the_training_clips_is_cut_and_joined(finished, tmp_path):
    write_audio(tmp_path / "long.wav", tones.speak(["two"], np.random.default_rng(0), seconds=11))
    assert len(eartune.transcribe(finished, tmp_path / "long.wav")["transcripts"][0]["text"].split()) >= 4


def test_transcribe_writes_each_format_and_overwrites_nothing(finished, tmp_path, capsysbinary):
    def run(*arguments):
        build_app()(["transcribe", "--model", *map(str, (finished, *arguments))], standalone_mode=False)
        return capsysbinary.readouterr().out.decode()

    rng, quiet, calls, out = np.random.default_rng(0), np.zeros(32_000), tmp_path / "calls", tmp_path / "out"
    wave = np.concatenate([tones.speak(["two"], rng, 0.5), quiet, tones.speak(["four"], rng, 0.5)])
    for name in ("a.wav", "a.flac", "may/b.1.wav"):
        write_audio(calls / name, wave)
    assert len(run(calls, "--format", "txt,json,srt,vtt", "--out", out).splitlines()) == 12
    assert sorted(file.name for file in out.rglob("*.vtt")) == ["a.flac.vtt", "a.wav.vtt", "b.1.vtt"]
    written = read_json(out / "may/b.1.json")
    first, second = written["segments"]
    assert [first["start"], first["end"], second["start"], second["end"]] == pytest.approx([0, 0.5, 2.5, 3], abs=0.03)
    assert (out / "may/b.1.txt").read_text() == f"{first['text']} {second['text']}\n" and written["format_version"] == 1
    assert run(calls / "a.wav", "--format", "srt") == (out / "a.wav.srt").read_text()
    (talk := tmp_path / "talk.vtt").write_text("corrected by hand")
    for arguments, message in [
        ((calls / "a.wav", "--out", talk), "--overwrite"),
        ((calls, "--out", talk), "Give a folder"),
        ((calls, "--format", "srt"), "--out"),
        ((calls, "--format", "str", "--out", out), "Did you mean 'srt'"),
        ((calls, calls, "--out", out), "two recordings"),
        ((calls, "--out", talk / "inside"), "not a folder"),
    ]:
        with pytest.raises(EartuneError, match=message):
            run(*arguments)
    assert talk.read_text() == "corrected by hand"
    run(calls / "a.wav", "--out", talk, "--overwrite")
    assert talk.read_text() == (out / "a.wav.vtt").read_text()


def test_real_words_at_30_and_33_seconds_are_each_written_once(published, shared, tmp_path):
    rows = read_examples(shared / "data/librispeech/test.json")
    first, second = sorted((row for row in rows if row.row["duration"] < 2.9), key=lambda row: row.row["duration"])[-2:]
    wave = np.random.default_rng(0).normal(0, 1e-4, 36 * 16_000).astype(np.float32)
    for start, row in ((29, first), (33, second)):
        speech = load_audio(row.audio[0])
        wave[start * 16_000 :][: len(speech)] += speech
    write_audio(tmp_path / "long.wav", wave)
    text = eartune.transcribe(published["whisper"], tmp_path / "long.wav", language="en")["transcripts"][0][
        "text"
    ].lower()
    assert [text.count(max(row.text.split(), key=len)) for row in (first, second)] == [1, 1], text
