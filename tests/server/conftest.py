import functools
import io
import threading
import time
import urllib.request
from contextlib import ExitStack

import numpy as np
import openai
import pytest
import soundfile
import tones
from prometheus_client.parser import text_string_to_metric_families

from eartune.models.speech_lm import SpeechLM
from eartune.workflows.serve import serving


class Server:
    def __init__(self, described, key="unused"):
        self.url, self.models = described["url"], described["models"]
        self.client = openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0, timeout=300)

    def transcribe(self, audio, model="whisper-1", **options):
        return self.client.audio.transcriptions.create(file=("clip.wav", audio), model=model, **options)

    def metric(self, name, **labels):
        with urllib.request.urlopen(f"{self.url}/metrics") as reply:
            families = text_string_to_metric_families(reply.read().decode())
        samples = (sample for family in families for sample in family.samples)
        return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())

    def wait_for(self, name, value, **labels):
        deadline = time.monotonic() + 300
        while self.metric(name, **labels) != pytest.approx(value):
            assert time.monotonic() < deadline, f"{name} is {self.metric(name, **labels)}, not {value}"
            time.sleep(0.02)


@pytest.fixture(scope="session")
def server(finished):
    with serving(finished, port=0, max_upload_mb=2, max_minutes=1) as described:
        yield Server(described)


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield lambda model, **options: Server(stack.enter_context(serving(model, port=0, **options)))


@pytest.fixture(scope="session")
def say():
    """A wav file of tones. A number among the words is that many seconds of silence."""

    @functools.cache
    def make(*words, seed=0):
        rng, file = np.random.default_rng(seed), io.BytesIO()
        parts = [tones.speak([w], rng, 0.5) if isinstance(w, str) else np.zeros(round(w * 16_000)) for w in words]
        soundfile.write(file, np.concatenate(parts), 16_000, format="WAV")
        return file.getvalue()

    return make


@pytest.fixture
def held(monkeypatch):
    """Decoding waits before each token until this is set."""
    go, real = threading.Event(), SpeechLM.mask_logits
    monkeypatch.setattr(SpeechLM, "mask_logits", lambda *arguments: go.wait() and real(*arguments))
    yield go
    go.set()
