"""A kill or a full disk at any file operation loses nothing: the same command ends with the same files."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tones
from finetuning.commands import arguments
from random_models import save_llm

PARTS = 2
SETTINGS = tones.QUICK | {"llm.lr": 1e-2, "train.epochs": 12, "train.evaluations": 1, "connector.align_epochs": 0}
SETTINGS |= {"device": "cpu", "lora.dropout": 0.1, "decode.tokens_per_second": 1}


@pytest.mark.skipif(sys.platform != "linux", reason="it forks a process that has loaded torch")
@pytest.mark.parametrize("part", range(PARTS))
def test_a_run_that_is_stopped_at_each_file_operation_ends_as_one_that_never_was(part, short_whisper, tmp_path):
    job = tones.write_sets(tmp_path, train=4, dev=2) | {"prompt": "Say.", "rival": "none", "settings": SETTINGS}
    job |= {"encoder": short_whisper, "llm": save_llm(tmp_path / "llm", num_hidden_layers=1)}
    place, program = tmp_path / "place", Path(__file__).with_name("stopping.py")
    command = [sys.executable, program, place, str(part), str(PARTS), *arguments(job, place / "out")[2:]]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "TMPDIR": str(tmp_path)}
    ended = subprocess.run(command, capture_output=True, env=environment, check=False)
    assert ended.returncode == 0, ended.stderr.decode()
    whole, *stops = map(json.loads, ended.stdout.splitlines())
    assert {"report.json", "model/connector.safetensors", "model/llm/model.safetensors"} <= whole.keys()
    assert len(stops) > 100
    for stop in stops:
        if stop["how"] == "kill":
            assert stop["status"] == -9, stop
        else:
            assert stop["status"] == 1 and "Free some disk" in stop["said"] and "Traceback" not in stop["said"], stop
        assert (stop["repeated"]["status"], stop["repeated"]["files"]) == (0, whole), stop
