"""Fixtures for a tuned model, its export and a server. A test file takes them with `pytest_plugins`."""

import json
import os
import sys
from types import SimpleNamespace

import pytest
import stand_in
import tones

import eartune

PROMPT = 'Say "which" {{ tone }} \\ ``` this\nis.'


@pytest.fixture(scope="session")
def tone_sets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private-client")
    return {"train": tones.write_set(folder, "train", 32, 0), "dev": tones.write_set(folder, "dev", 8, 1)}


@pytest.fixture(scope="session")
def tune(tone_sets, tiny_whisper, tiny_llm, tmp_path_factory):
    """With a prompt that would break a template or a model card which took it for anything but text."""

    def run(architecture):
        out = tmp_path_factory.mktemp("private-run")
        settings = tones.QUICK | {"train.epochs": 8, "train.evaluations": 1, "lora.rank": 8, "lora.alpha": 24}
        bases = {"encoder": tiny_whisper, "llm": tiny_llm}
        report = eartune.finetune(**tone_sets, **bases, prompt=PROMPT, out=out, settings=settings | architecture)
        assert report["dev"]["tuned"]["value"] == 0
        return out

    return run


@pytest.fixture(scope="session")
def tuned(tune):
    """With the default encoder window and connector."""
    return tune({})


@pytest.fixture(scope="session")
def ultravox(tuned, tmp_path_factory):
    eartune.export(tuned, folder := tmp_path_factory.mktemp("export"), format="vllm")
    return folder


@pytest.fixture
def server(tuned):
    with stand_in.running() as running:
        running.folder = tuned / "model/llm"
        yield running


@pytest.fixture
def installed_vllm(server, tmp_path, monkeypatch):
    """A package named vllm for eartune to start. `starts()` lists each start's arguments and process ids."""
    (package := tmp_path / "site/vllm/entrypoints/openai").mkdir(parents=True)
    (package / "api_server.py").write_text(stand_in.VLLM_MAIN)
    (tmp_path / "site/vllm/__init__.py").touch()
    (tmp_path / "site/vllm/_version.py").write_text("version = '0.28.0'")
    (log := tmp_path / "starts").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    monkeypatch.setenv("STAND_IN_PORT", str(server.server_port))
    monkeypatch.setenv("STAND_IN_LOG", str(log))
    return SimpleNamespace(
        settings={"vllm.python": sys.executable}, starts=lambda: list(map(json.loads, log.read_text().splitlines()))
    )
