import json
import os
import shutil
from types import SimpleNamespace

import pytest
import torch
from typer.testing import CliRunner

import eartune
from eartune.cli.main import build_app

NVIDIA_SMI = """#!/bin/sh
case "$1" in --query-gpu*) echo "0, GPU-aa"; echo "1, GPU-bb";; *) echo "GPU-bb, 4242, 70000 MiB, vllm, serve";; esac
"""


def details(result, status):
    return " ".join(check["detail"] for check in result["checks"] if check["status"] == status)


def run_command():
    result = CliRunner().invoke(build_app(), ["doctor", "--json"])
    return result.exit_code, json.loads(result.stdout)


@pytest.fixture(autouse=True)
def roomy_disk(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1e12))


def test_a_sound_machine_passes():
    status, result = run_command()
    assert (status, result["versions"]["torch"].partition("+")[0]) == (0, torch.__version__.partition("+")[0])
    assert "float32 convolution on cpu is right" in details(result, "passed")


def test_a_convolution_that_runs_but_is_wrong_fails(monkeypatch):
    convolve = torch.nn.functional.conv1d
    monkeypatch.setattr(torch.nn.functional, "conv1d", lambda signal, kernel: convolve(signal, kernel.flip(-1)))
    status, result = run_command()
    assert status == 1
    assert "convolution on cpu is wrong" in details(result, "failed")
    assert "matrix product" not in details(result, "failed")


def test_a_kernel_that_cannot_run_fails_with_its_cause(monkeypatch):
    def broken(*inputs):
        raise RuntimeError("CUBLAS_STATUS_NOT_INITIALIZED\nmore")

    monkeypatch.setattr(torch, "matmul", broken)
    assert "(CUBLAS_STATUS_NOT_INITIALIZED)" in details(eartune.doctor(), "failed")


def test_a_full_disk_fails(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=2e8))
    assert "0.2 GB is free for runs" in details(eartune.doctor(), "failed")


@pytest.mark.parametrize("visible", [0, 1])
def test_a_busy_gpu_and_one_that_torch_numbers_differently_or_lacks_are_warnings(tmp_path, monkeypatch, visible):
    (tmp_path / "nvidia-smi").write_text(NVIDIA_SMI)
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(visible))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: visible)
    gpu = SimpleNamespace(name="H100", total_memory=80e9, uuid="bb")
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: gpu)
    monkeypatch.setattr("eartune.workflows.doctor._arithmetic", lambda device: [])
    result = eartune.doctor()
    assert result["passed"]
    assert "Process 4242 (vllm, serve) holds 70000 MiB of nvidia-smi's GPU 1" in details(result, "warning")
    assert ("cuda:0 is GPU 1 in nvidia-smi" if visible else "torch does not see") in details(result, "warning")
