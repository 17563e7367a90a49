"""Bad uploads, limits, access, failures and stopping. Every server here is the test's own, on loopback."""

import errno
import http.client
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from urllib.parse import urlsplit

import numpy as np
import openai
import pytest
import soundfile
import tones
import torch
from audio_leaks import encode
from server.conftest import Server

from eartune.core.errors import EartuneError, UsageError
from eartune.evaluation.predict import Predictor
from eartune.models.audio_encoder import AudioEncoder
from eartune.server import limiter
from eartune.workflows.serve import serving

ROUTE = "/v1/audio/transcriptions"
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}


def form(audio):
    return b'--edge\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + audio + b"\r\n--edge--\r\n"


def send(server, path, body=None, headers=None):
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=300)
    connection.request("GET" if body is None else "POST", path, body, headers or {})
    return connection


def outcome(server, *arguments):
    with send(server, *arguments).getresponse() as reply:
        return reply.status, json.load(reply)["error"]["code"] if reply.status != 200 else None


def written(samples, rate=16_000, container="WAV", **options):
    soundfile.write(file := io.BytesIO(), samples, rate, format=container, **options)
    return file.getvalue()


@pytest.fixture
def uploads(tmp_path, monkeypatch):
    """What the server has on disk."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return lambda: list(folder.iterdir())


def test_broken_uploads_are_named_and_leave_nothing(server, say, uploads, tmp_path):
    (private := tmp_path / "private.wav").write_bytes(say("one"))
    flac = written(tones.speak(["one"] * 8, np.random.default_rng(0)), container="FLAC")
    with socket.create_server(("127.0.0.1", 0)) as lure:
        address = f"http://127.0.0.1:{lure.getsockname()[1]}/a.mp3"
        for content, message in [
            (b"", "empty"),
            (b"hello", "not audio"),
            (say("one")[:44], "no audio|not audio"),
            (flac[: len(flac) // 2], "damaged|ends before"),
            (written(np.full(800, np.nan), subtype="FLOAT"), "NaN"),
            (written(np.full(8000, 1e30), subtype="FLOAT"), "far outside"),
            (written(np.zeros(1)), "under 0.1 s"),
            (written(np.zeros(20), rate=1), "too low"),
            (written(np.zeros((800, 16))), "channels"),
            (f"ffconcat version 1.0\nfile {private}\n".encode(), "not audio"),
            (f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n".encode(), "not audio"),
        ]:
            with pytest.raises(openai.BadRequestError, match=message) as caught:
                server.client.audio.transcriptions.create(file=("list.m3u8", content), model="any")
            assert caught.value.code == "invalid_audio" and "eartune-upload" not in caught.value.message
        plain = {"Content-Type": "application/x-www-form-urlencoded"}
        for named in (private, address):
            assert outcome(server, ROUTE, f"file={named}", plain) == (400, "missing_file")
        lure.setblocking(False)
        with pytest.raises(BlockingIOError):
            lure.accept()
    assert outcome(server, ROUTE, b"rubbish", FORM) == (400, "invalid_form")
    assert outcome(server, "/v1/chat/completions", b"[") == (400, "invalid_json")
    assert outcome(server, "/v1/embeddings", b"{}") == (404, "unknown_route")
    assert server.transcribe(written(np.stack([tones.speak(["two"], np.random.default_rng(0))] * 8, 1))).text == "two"
    server.wait_for("eartune_open_requests", 0)
    assert not uploads()


def test_size_and_duration_are_limited(server, tmp_path, monkeypatch):
    # Refused on its word, with no body sent.
    assert outcome(server, ROUTE, b"", FORM | {"Content-Length": "3000000"}) == (413, "upload_too_large")
    assert outcome(server, ROUTE, iter([form(bytes(3_000_000))]), FORM) == (413, "upload_too_large")
    stated = written(np.zeros(600 * 8000, np.int16), 8000, "FLAC")
    unstated = encode(tmp_path / "a.mp3", np.zeros(80_000, np.float32), 8000, 8000, write_xing="0", id3v2_version="0")
    for audio in (stated, unstated.read_bytes() * 200):
        assert outcome(server, ROUTE, form(audio), FORM) == (413, "audio_too_long")
    monkeypatch.setattr(limiter, "STALL_SECONDS", 0.05)
    assert outcome(server, ROUTE, b"--edge", FORM | {"Content-Length": "1000"}) == (408, "upload_stalled")


def test_a_full_queue_refuses_and_a_client_that_leaves_frees_its_place(start, finished, say, uploads, request):
    server = start(finished, max_requests=2)
    held = request.getfixturevalue("held")
    leavers = [send(server, ROUTE, form(say(*["one"] * 100)), FORM) for _ in range(2)]
    server.wait_for("eartune_audio_seconds_total", 100)
    with pytest.raises(openai.RateLimitError) as caught:
        server.transcribe(say("two"))
    assert caught.value.response.headers["retry-after"] == "1" and len(uploads()) == 2
    for connection in leavers:
        connection.close()
    server.wait_for("eartune_requests_total", 2, status="499")
    with server.transcribe(say("three"), stream=True):
        server.wait_for("eartune_open_requests", 1)
    server.wait_for("eartune_requests_total", 3, status="499")
    assert not uploads()
    heard, real = [], AudioEncoder.encode
    request.getfixturevalue("monkeypatch").setattr(AudioEncoder, "encode", lambda *a: heard.extend(a[1]) or real(*a))
    held.set()
    assert server.transcribe(say("two")).text == "two"
    assert len(heard) == 1 and server.metric("eartune_slots_in_use") == 0


def test_a_request_that_breaks_decoding_fails_alone(server, say, monkeypatch, capfd):
    batches, go, real = [], threading.Event(), AudioEncoder.encode

    def encode(self, fetched):
        go.wait()
        batches.append(len(fetched))
        if any(len(clip.tensor) == 16_000 for clip in fetched):
            raise torch.OutOfMemoryError("planted")
        return real(self, fetched)

    monkeypatch.setattr(AudioEncoder, "encode", encode)
    # A stream answers once its audio is split, and the first keeps the worker busy while the rest queue up.
    streams = [server.transcribe(say(*words), stream=True) for words in (["one"], ["two"], ["one", "one"], ["four"])]
    server.client.models.list()
    go.set()
    with pytest.raises(openai.APIError, match="failed on this audio"):
        list(streams.pop(2))
    assert [list(stream)[-1].text for stream in streams] == ["one", "two", "four"] and max(batches) > 1
    with pytest.raises(openai.InternalServerError):
        server.transcribe(say("one", "one"))
    assert server.transcribe(say("three")).text == "three"
    assert "planted" in capfd.readouterr().err


def test_a_keyless_server_is_closed_to_other_sites(server, say):
    body, port = form(say("one")), urlsplit(server.url).port
    for origin in ("http://other.example", "null", f"http://127.0.0.1:{port + 1}"):
        assert outcome(server, ROUTE, body, FORM | {"Origin": origin}) == (403, "origin_not_allowed")
    for host in (f"rebound.example:{port}", "127.0.0.1.rebound.example", "["):
        assert outcome(server, "/v1/models", None, {"Host": host}) == (403, "host_not_allowed")
    for host in (f"localhost:{port}", "[::1]:9000"):
        assert outcome(server, ROUTE, body, FORM | {"Host": host, "Origin": f"http://{host}"}) == (200, None)


def test_an_open_address_needs_a_key_and_a_taken_port_is_named(server, finished, monkeypatch):
    monkeypatch.setenv("EARTUNE_API_KEY", " ")
    with pytest.raises(UsageError, match="EARTUNE_API_KEY"), serving(finished, host="0.0.0.0", port=0):
        pass
    with pytest.raises(EartuneError, match="Change --port"), serving(finished, port=urlsplit(server.url).port):
        pass


def test_a_port_that_is_taken_while_the_model_loads_is_named(finished, monkeypatch):
    with socket.socket() as other:
        other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        other.bind(("127.0.0.1", 0))
        load = Predictor.load
        monkeypatch.setattr(Predictor, "load", lambda *arguments: other.listen() or load(*arguments))
        with pytest.raises(EartuneError, match="Change --port"), serving(finished, port=other.getsockname()[1]):
            pass


def test_a_full_disk_is_named(server, say, uploads, monkeypatch):
    def fail(source, target):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfileobj", fail)
    assert outcome(server, ROUTE, form(say("one")), FORM) == (507, "disk_full")
    server.wait_for("eartune_open_requests", 0)
    assert not uploads()


def test_a_key_may_end_in_any_letter(start, finished, monkeypatch):
    monkeypatch.setenv("EARTUNE_API_KEY", "voilà")
    assert outcome(start(finished), "/v1/models", None, {"Authorization": "Bearer voilà".encode()}) == (200, None)


def test_the_metrics_count_each_outcome_and_the_work(start, finished, say):
    server = start(finished)
    server.transcribe(say("one"))
    *_, done = server.transcribe(say("one"), stream=True)
    assert outcome(server, ROUTE, form(b"hello"), FORM) == (400, "invalid_audio")
    server.wait_for("eartune_requests_total", 3)
    assert [server.metric("eartune_requests_total", status=status) for status in ("200", "400")] == [2, 1]
    assert (server.metric("eartune_request_seconds_count"), server.metric("eartune_audio_seconds_total")) == (2, 1)
    assert server.metric("eartune_output_tokens_total") == 2 * done.usage.output_tokens > 0


def test_the_command_checks_its_key_logs_no_text_and_drains(finished, say):
    command = [sys.executable, "-m", "eartune", "serve", "--model", finished, "--port", "0", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"EARTUNE_API_KEY": "sesame"}, **pipes) as process:
        try:
            described = json.loads(process.stdout.readline())
            server = Server(described, "sesame")
            for key in ("sesam", "sesame!"):
                with pytest.raises(openai.AuthenticationError):
                    Server(described, key).transcribe(say("three"))
            assert [outcome(server, path)[0] for path in ("/health", "/", "/metrics")] == [200, 200, 401]
            # Half of this upload is sent before the signal, and half after.
            body, key = form(say("three")), {"Authorization": "Bearer sesame", "Host": "speech.example"}
            late = send(server, ROUTE, body[:100], FORM | key | {"Content-Length": str(len(body))})
            server.client.models.list()
            process.send_signal(signal.SIGTERM)
            log = ""
            while "Stopping" not in log:
                log += process.stderr.readline() or pytest.fail(log)
            late.send(body[100:])
            assert json.load(late.getresponse())["text"] == "three"
            assert process.wait(300) == 0
        finally:
            process.kill()
        log += process.stderr.read()
        assert not process.stdout.read() and not any(secret in log for secret in ("three", "sesame", "Traceback"))
