import itertools
import json
import os
import subprocess
import sys
import threading
from collections import Counter

import pytest

import eartune
from eartune import EartuneError
from eartune.audio.decode import load_audio
from eartune.core.records import SAMPLE_RATE
from eartune.data.read import read_examples
from eartune.results.store import load_predictions
from eartune.synthesis.inputs import Inputs
from eartune.synthesis.round_trip import RoundTrip
from eartune.synthesis.sentences import SentenceSet

KEY = "sk-test-0123456789"
LINES = [f"Gate {number}." for number in range(24)]


def speech_in(folder):
    files = [folder / "manifest.json", *(folder / "audio").rglob("*.*")]
    return {path.relative_to(folder): path.read_bytes() for path in files}


def test_rows_keep_the_written_text_and_say_how_they_were_made(server, file, tmp_path):
    out = tmp_path / "out"
    summary = eartune.synth(texts=file("t.txt", *LINES), out=out, voice_licence="ours", **server.voices)
    examples = read_examples(out / "manifest.json")
    rows = [example.row for example in examples]
    assert [row["text"] for row in rows] == LINES
    assert rows[21]["spoken"] == "Gate twenty one."
    assert {row["spoken"] for row in rows} <= {body["input"] for body in server.bodies("speech")}
    assert {(row["synthetic"], row["voice_licence"], row["lang"]) for row in rows} == {(True, "ours", "en")}
    assert Counter(row["voice"] for row in rows) == dict.fromkeys(server.voices["voices"], 12)
    assert all(len(load_audio(each.audio[0])) == round(each.row["duration"] * SAMPLE_RATE) for each in examples)
    effects = Counter(name for row in rows for name in row["variation"])
    assert all(0 < effects[name] < len(rows) for name in ("snr_db", "reverb_seconds", "telephone"))
    assert summary == json.loads((out / "synth.json").read_text())


def test_each_term_is_said_often_enough_and_by_every_voice_even_with_one_template(server, file, tmp_path):
    terms, templates = file("t.txt", "Zorvex", "Okiva"), file("s.txt", "Stop {term}.")
    eartune.synth(terms=terms, templates=templates, per_term=4, out=tmp_path / "out", **server.voices)
    rows = load_predictions(tmp_path / "out/manifest.json")
    assert list(Counter((row["text"], row["voice"]) for row in rows).values()) == [2, 2, 2, 2]
    assert len(set(speech_in(tmp_path / "out").values())) == 9


def test_a_killed_run_resumes_to_the_same_bytes_and_never_stores_the_key(server, file, tmp_path):
    texts, killed, speak = file("t.txt", *LINES), tmp_path / "killed", server.speak
    eartune.synth(texts=texts, out=tmp_path / "straight", **server.voices)
    command = [sys.executable, "-m", "eartune", "synth", "--texts", texts, "--out", killed, "--json", "--workers", "2"]
    command += [*(f"--voice={name}" for name in server.voices["voices"]), "--voice-url", server.url]
    command += ["--api-key-env", "MY_KEY"]
    environment = os.environ | {"MY_KEY": KEY, "OPENAI_LOG": "debug"}
    calls, halfway, released = itertools.count(), threading.Event(), threading.Event()

    def stall_halfway(body):
        if next(calls) >= 14:
            halfway.set()
            released.wait()
        return speak(body)

    server.speak = stall_halfway
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as first:
        try:
            assert halfway.wait(300)
            with pytest.raises(EartuneError, match="another eartune is writing"):
                eartune.synth(texts=texts, out=killed, **server.voices)
        finally:
            first.kill()
    released.set()
    done = len(list(killed.rglob("[!.]*.flac")))
    assert 0 < done < len(LINES) and not (killed / "manifest.json").exists()
    (killed / "audio/000/.000023.flac.1.partial").write_bytes(b"half a clip")

    server.requests.clear()
    second = subprocess.run(command, env=environment, capture_output=True, check=True)
    assert json.loads(second.stdout)["rows"] == len(LINES)
    assert len(server.requests) == len(LINES) - done
    assert speech_in(killed) == speech_in(tmp_path / "straight")
    assert {headers["Authorization"] for _, headers, _ in server.requests} == {f"Bearer {KEY}"}
    written = [second.stdout, second.stderr, *(path.read_bytes() for path in killed.rglob("*") if path.is_file())]
    assert not any(KEY.encode() in each for each in written)


def test_a_clip_is_not_reused_when_the_llm_has_to_write_its_line_again(server, tmp_path):
    options = {"llm": "m", "llm_url": server.url, "topic": "cars", "count": 1, "out": tmp_path / "out"}
    eartune.synth(**options, **server.voices)
    (tmp_path / "out/.replies.jsonl").unlink()
    server.write = lambda prompt: "Check the oil."
    eartune.synth(**options, **server.voices)
    [row] = load_predictions(tmp_path / "out/manifest.json")
    assert (row["text"], row["written_by"]) == (server.bodies("speech")[-1]["input"], "m")


def test_one_key_is_not_sent_to_two_servers(server, file, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    llm = {"llm": "m", "topic": "cars", "llm_url": server.url.replace("127.0.0.1", "localhost")}
    with pytest.raises(EartuneError, match="is for one server"):
        eartune.synth(out=tmp_path / "out", api_key_env="MY_KEY", **llm, **server.voices)
    assert not server.requests


def test_other_work_is_never_overwritten(server, file, tmp_path):
    texts, out = file("t.txt", "One."), tmp_path / "out"
    with pytest.raises(EartuneError, match="not an empty folder"):
        eartune.synth(texts=texts, out=tmp_path, **server.voices)
    eartune.synth(texts=texts, out=out, **server.voices)
    before = speech_in(out)
    with pytest.raises(EartuneError, match="different texts, seed"):
        eartune.synth(texts=file("t.txt", "Two."), out=out, seed=1, **server.voices)
    assert speech_in(out) == before


def test_a_clip_that_is_empty_or_too_long_goes_to_the_next_voice_and_at_last_is_dropped(server, file, tmp_path):
    def speak(body):
        if body["input"] == "Never." or (body["input"], body["voice"]) == ("Shy.", "ann"):
            return b""
        return server.hum(40 if (body["input"], body["voice"]) == ("Slow.", "bob") else 0.5)

    server.speak, out = speak, tmp_path / "out"
    summary = eartune.synth(texts=file("t.txt", "Shy.", "Slow.", "Never."), out=out, **server.voices)
    kept = [(row["text"], row["voice"][-3:]) for row in load_predictions(out / "manifest.json")]
    assert kept == [("Shy.", "bob"), ("Slow.", "ann")]
    assert (summary["rejected"], summary["dropped_rows"]) == ({"silent": 4, "over 30 s": 1}, 1)
    assert "no voice gave a usable clip for 1 row" in summary["warnings"][0]


@pytest.mark.parametrize(("good", "message"), [(0, "silent audio three times"), (5, "10 clips in a row")])
def test_a_server_that_goes_quiet_stops_the_run(server, file, tmp_path, good, message):
    calls, speak = itertools.count(), server.speak
    options = {"texts": file("t.txt", *LINES), "out": tmp_path / "out", **server.voices}
    server.speak = lambda body: speak(body) if next(calls) < good else b""
    with pytest.raises(EartuneError, match=message):
        eartune.synth(**options)
    server.speak = speak
    assert eartune.synth(**options)["rows"] == len(LINES)


@pytest.mark.parametrize(
    ("written", "heard", "garbled"),
    [
        ("Take Xeljanz.", "Take cell chance.", False),
        ("Xeljanz.", "Sell Jens", False),
        ("Take Xeljanz at 5 pm.", "Take sell Jan's at five p.m.", False),
        ("Dial one five two.", "Dial 152.", False),
        ("She recieved the parcel.", "She received the parcel.", False),
        ("Take Xeljanz with your food.", "Take with your food.", True),
        ("Take Xeljanz with your food.", "Take Xeljanz.", True),
        ("Xeljanz.", "Thank you for watching, and see you next time.", True),
        ("Open the door.", "Oh, puny day.", True),
        ("Open the door.", "", True),
    ],
)
def test_a_round_trip_forgives_a_rare_terms_spelling_and_nothing_else(file, written, heard, garbled):
    sentences = SentenceSet("en", Inputs(None, file("drug.txt", "Xeljanz"), None, None, None, {}))
    assert RoundTrip(sentences).is_garbled(sentences.say(written), heard) == garbled


def test_a_real_recogniser_rejects_a_garbled_clip_and_keeps_a_term_that_it_cannot_spell(
    server, file, tmp_path, published
):
    # The first voice only hums.
    options = {"voices": ["endpoint:tts:ann", "en_US-ljspeech-medium"], "voice_url": server.url, "clean": True}
    options |= {"terms": file("t.txt", "Xeljanz"), "templates": file("s.txt", "She takes {term} now."), "per_term": 1}
    summary = eartune.synth(**options, round_trip=published["whisper"], out=tmp_path / "out")
    assert summary["rejected"] == {"garbled": 1}
    assert [row["voice"] for row in load_predictions(tmp_path / "out/manifest.json")] == ["en_US-ljspeech-medium"]
    heard = [row["pred_text"] for path in tmp_path.rglob("*.heard.jsonl") for row in load_predictions(path)]
    assert len(heard) == 2 and not any("xeljanz" in text.lower() for text in heard)


def test_lines_that_no_voice_can_say_are_dropped_however_many_they_are(server, file, tmp_path):
    speak = server.speak
    server.speak = lambda body: b"" if body["input"].startswith("Mute") else speak(body)
    lines = [f"{word} {number}." for number in range(12) for word in ("Gate", "Mute")]
    summary = eartune.synth(texts=file("t.txt", *lines), out=tmp_path / "out", **server.voices)
    assert (summary["rows"], summary["dropped_rows"]) == (12, 12)


def test_a_server_gets_as_many_requests_at_once_as_there_are_workers(server, file, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    together, speak = threading.Barrier(6, timeout=20), server.speak

    def wait_for_the_others(body):
        if body["input"].startswith("Gate"):
            together.wait()
        return speak(body)

    server.speak = wait_for_the_others
    assert eartune.synth(texts=file("t.txt", *LINES), workers=6, out=tmp_path / "out", **server.voices)["rows"] == 24
