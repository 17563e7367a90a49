import socket
import threading
import time

import pytest

from eartune import EartuneError
from eartune.core.endpoint import RETRIES, Endpoint
from eartune.core.records import SAMPLE_RATE
from eartune.synthesis.hosted import HostedVoice
from eartune.synthesis.writer import Writer

KEY = "sk-test-0123456789"
BUSY = (429, {"error": {"message": "slow down"}}, {"Retry-After-Ms": 1})
CLIENTS = {
    "voice": lambda endpoint: HostedVoice("tts:ann", endpoint).speak("Hello."),
    "writer": lambda endpoint: Writer("llm", endpoint).write(["Hello."])[0],
}


@pytest.fixture(params=CLIENTS)
def ask(request):
    return CLIENTS[request.param]


def test_a_voice_sends_the_documented_fields_and_resamples_the_reply(server):
    samples = HostedVoice("org/tts:1:ann", Endpoint(server.url)).speak("Hello.", speed=9)
    assert len(samples) == SAMPLE_RATE // 2
    sent = {"model": "org/tts:1", "voice": "ann", "input": "Hello.", "speed": 4, "response_format": "wav"}
    assert server.bodies("speech") == [sent]


def test_a_streamed_wav_has_no_length_in_its_header(server):
    whole = server.hum()
    server.speak = lambda body: whole[:4] + b"\xff" * 4 + whole[8:40] + b"\xff" * 4 + whole[44:]
    assert len(CLIENTS["voice"](Endpoint(server.url))) == SAMPLE_RATE // 2


def test_text_over_the_limit_is_not_sent(server):
    with pytest.raises(EartuneError, match="4,096 characters"):
        HostedVoice("tts:ann", Endpoint(server.url)).speak("a" * 4097)
    assert not server.requests


def test_rate_limits_and_outages_are_waited_out_for_as_long_as_the_server_says(server, ask, monkeypatch):
    waits = []
    monkeypatch.setattr(time, "sleep", waits.append)
    server.planned = [(429, {}, {"Retry-After": 7}), (503, b"", {"Retry-After": 2})]
    assert len(ask(Endpoint(server.url)))
    assert waits == pytest.approx([7, 2], abs=1)
    assert len(server.requests) == 3


def test_retries_end(server, ask):
    server.planned = [BUSY] * 20
    with pytest.raises(EartuneError, match=r"429 \(slow down\).*later"):
        ask(Endpoint(server.url))
    assert len(server.requests) == RETRIES + 1


@pytest.mark.parametrize(("status", "advice"), [(400, "log"), (401, "--api-key-env"), (404, "/v1"), (307, "redirects")])
def test_a_refusal_is_explained_at_once_and_without_the_key(server, ask, monkeypatch, status, advice):
    monkeypatch.setenv("MY_KEY", KEY)
    server.planned = [(status, {"error": {"message": f"bad \x1b[2J{KEY}"}}, {"Location": f"{server.url}/elsewhere"})]
    with pytest.raises(EartuneError, match=f"answered {status} .*{advice}") as caught:
        ask(Endpoint(server.url, "MY_KEY"))
    assert KEY not in str(caught.value) and "\x1b" not in str(caught.value)
    assert caught.value.__context__ is None
    assert [headers["Authorization"] for _, headers, _ in server.requests] == [f"Bearer {KEY}"]


@pytest.mark.parametrize("body", [b"<html>Sign in</html>", {}, {"choices": []}, {"choices": [{}]}])
def test_a_reply_of_another_shape_is_explained(server, ask, body):
    server.planned = [(200, body, {})]
    with pytest.raises(EartuneError, match=r"not audio|not the OpenAI API's"):
        ask(Endpoint(server.url))


def test_empty_replies_are_empty(server, ask):
    server.speak, server.write = lambda body: b"", lambda prompt: None
    assert len(ask(Endpoint(server.url))) == 0


def test_a_reply_that_is_cut_off_twice_is_dropped(server):
    server.write, server.finish_reason = lambda prompt: "One.\nTwo and", "length"
    assert Writer("llm", Endpoint(server.url)).write(["a", "a"]) == ["", ""]
    assert len({body["seed"] for body in server.bodies("completions")}) == 2


def test_a_server_that_hangs_or_is_not_there_is_named(server, ask):
    released = threading.Event()
    server.speak = server.write = lambda request: released.wait()
    with pytest.raises(EartuneError, match="timed out"):
        ask(Endpoint(server.url, retries=0, timeout=0.05))
    released.set()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(EartuneError, match="cannot be reached"):
            ask(Endpoint(f"http://127.0.0.1:{closed.getsockname()[1]}/v1", retries=0))


def test_secrets_meant_for_another_host_are_not_sent(server, ask, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Token: {KEY}\nauthorization: Bearer {KEY}")
    ask(Endpoint(server.url))
    assert KEY not in str(server.requests[0][1])


@pytest.mark.parametrize(
    ("url", "variable", "cause"),
    [
        (f"https://me:{KEY}@host.invalid/v1", None, "no password"),
        (f"https://host.invalid/v1?key={KEY}", None, "no password or query"),
        ("host.invalid:8000", None, "looks like"),
        ("http://host.invalid:port", None, "looks like"),
        ("http://host.invalid/v1", "MY_KEY", "unencrypted"),
        ("https://host.invalid/v1", KEY, "name of an environment variable"),
    ],
)
def test_what_would_expose_a_key_is_refused_before_any_request(monkeypatch, url, variable, cause):
    monkeypatch.setenv("MY_KEY", KEY)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *asked: [(0, 0, 0, "", ("192.0.2.7", 0))])
    with pytest.raises(EartuneError, match=cause) as caught:
        Endpoint(url, variable)
    assert KEY not in str(caught.value)
