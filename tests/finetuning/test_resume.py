"""However a run is stopped, the same command finishes it with the weights of one that never was."""

import random
import resource
import signal
import subprocess
import sys
import time

import torch
from finetuning.commands import arguments, saved_step
from safetensors.torch import load_file

import eartune
from eartune.core.files import read_json

SETTINGS = {"device": "cpu", "train.save_seconds": 0, "lora.dropout": 0.1, "augment.speed": True, "train.epochs": 14}


def test_kills_interrupts_and_a_full_disk_do_not_change_the_weights(job, tmp_path, monkeypatch):
    settings, run = job["settings"] | SETTINGS, tmp_path / "stopped"
    whole = eartune.finetune(**job | {"settings": settings}, out=tmp_path / "whole")
    monkeypatch.setenv("EARTUNE_CACHE", str(tmp_path / "cold"))
    command = [sys.executable, *arguments(job | {"settings": settings}, run)]
    chance = random.Random(0)
    for stop in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT):
        target = saved_step(run) + chance.randint(5, 25)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=obey_interrupts) as process:
            while saved_step(run) < target:
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.003)
            process.send_signal(stop)
            assert "Traceback" not in process.stderr.read()
        assert process.returncode != 0 and not (run / "report.json").exists()

    full = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_file_size, check=False)
    assert full.returncode == 1 and "Free some disk" in full.stderr and "Traceback" not in full.stderr

    last = subprocess.run(command, capture_output=True, text=True, check=False)
    assert last.returncode == 0 and "Resuming after step" in last.stderr
    assert read_json(run / "report.json")["curves"] == whole["curves"]
    files = [file.relative_to(tmp_path / "whole") for file in (tmp_path / "whole").rglob("*.safetensors")]
    assert len(files) >= 5
    for file in files:
        expected, found = load_file(tmp_path / "whole" / file), load_file(run / file)
        assert all(torch.equal(expected[name], found[name]) for name in expected), file


def obey_interrupts():
    """A test runner in the background passes on an order to ignore Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def limit_file_size():
    """Large writes then fail part of the way through, as on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
