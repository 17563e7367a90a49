"""Several real processes on loopback give what one gives."""

import os
import socket
import subprocess
import sys
import time

import psutil
import pytest
import tones
import torch
from finetuning.commands import arguments, saved_step
from safetensors.torch import load_file

import eartune
from eartune.core.errors import UsageError
from eartune.core.files import read_json
from eartune.finetuning import stages

# Packs smaller than a step, and steps of few rows, so that the ranks often have different numbers of packs.
SETTINGS = {"device": "cpu", "train.tokens_per_step": 130, "train.tokens_per_pack": 75, "train.epochs": 4}
SETTINGS |= {"train.save_seconds": 0}


def ranks_left():
    """Any library's lock starts Python's resource tracker, which stays."""
    return [each for each in psutil.Process().children() if "resource_tracker" not in " ".join(each.cmdline())]


@pytest.fixture(scope="module")
def uneven(job, tmp_path_factory):
    seven = tones.write_set(tmp_path_factory.mktemp("seven"), "test", 7, seed=9)
    return job | {"test": seven, "settings": job["settings"] | SETTINGS}


@pytest.fixture(scope="module")
def alone(uneven, tmp_path_factory):
    run = tmp_path_factory.mktemp("alone") / "run"
    eartune.finetune(**uneven, out=run)
    return run


def launch_two(job, run, *more):
    """As two hosts would, each with the environment that torchrun gives it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
    return [
        subprocess.Popen(
            [sys.executable, *arguments(job, run, *more)],
            env=os.environ | meeting | {"RANK": str(rank), "LOCAL_RANK": "0", "OMP_NUM_THREADS": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    ]


def assert_same_run(run, alone):
    found, expected = (read_json(folder / "report.json") for folder in (run, alone))
    losses = [torch.tensor(report["curves"]["loss"]) for report in (found, expected)]
    torch.testing.assert_close(*losses, atol=2e-4, rtol=0)
    last = f"checkpoints/step-{len(expected['curves']['loss'])}.safetensors"
    torch.testing.assert_close(load_file(run / last), load_file(alone / last), atol=5e-4, rtol=0)
    assert found["test"]["tuned"]["rows"] == 7
    for name in ("dev.tuned.jsonl", "test.tuned.jsonl"):
        assert (run / "predictions" / name).read_text() == (alone / "predictions" / name).read_text()


def test_two_devices_give_the_loss_weights_and_predictions_of_one(uneven, alone, tmp_path):
    report = eartune.finetune(**uneven, out=tmp_path / "run", devices=2)
    assert report["timing"]["devices"] == 2 and not ranks_left()
    assert_same_run(tmp_path / "run", alone)


def test_a_killed_rank_ends_a_sharded_job_which_resumes_sharded_and_at_another_size(uneven, alone, tmp_path):
    run = tmp_path / "run"
    # The second launch must load the optimizer's state, divide it, and save it again.
    for victim, step in ((1, 3), (0, 12)):
        processes = launch_two(uneven, run, "--parallel=fsdp")
        while saved_step(run) < step:
            if any(process.poll() is not None for process in processes):
                pytest.fail("".join(f"{process.communicate()[1]}Exit {process.returncode}\n" for process in processes))
            time.sleep(0.01)
        processes[victim].kill()
        said = [process.communicate()[1] for process in processes][1 - victim]
        assert processes[1 - victim].returncode == 1
        assert "another process of this job has stopped" in said and "Traceback" not in said
    assert not (run / "report.json").exists()
    eartune.finetune(**uneven, out=run)
    assert_same_run(run, alone)


def test_torchrun_shards_a_whole_llm_and_prints_one_report(uneven, tmp_path):
    job = uneven | {"settings": uneven["settings"] | {"llm.train": "full", "llm.lr": 1e-3, "train.epochs": 2}}
    eartune.finetune(**job, out=tmp_path / "alone")
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]
    command = [sys.executable, *torchrun, *arguments(job, tmp_path / "run", "--parallel=fsdp", "--json")]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    assert done.returncode == 0 and len(done.stdout.splitlines()) == 1, done.stderr
    assert_same_run(tmp_path / "run", tmp_path / "alone")


def test_a_row_that_only_another_rank_cannot_read_ends_the_job(uneven, tmp_path, monkeypatch, capfd):
    decode = stages.Context.decode

    def damage_after_the_checks(context, *arguments):
        # The second row is the second rank's.
        (tmp_path / "audio/dev-1.flac").write_bytes(b"")
        return decode(context, *arguments)

    monkeypatch.setattr(stages.Context, "decode", damage_after_the_checks)
    job = uneven | {"dev": tones.write_set(tmp_path, "dev", 7, seed=8)}
    with pytest.raises(eartune.EartuneError):
        eartune.finetune(**job, out=tmp_path / "run", devices=2)
    assert "dev-1.flac" in capfd.readouterr().err and not ranks_left()


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"parallel": "fsdp2"}, "Did you mean 'fsdp'"), ({"devices": 1000}, "torchrun"), ({"devices": 2}, "device=cuda")],
)
def test_impossible_launches_are_refused(job, tmp_path, options, cause):
    with pytest.raises(UsageError, match=cause):
        eartune.finetune(**job | {"settings": {"device": "cuda:0"}}, out=tmp_path / "run", **options)
