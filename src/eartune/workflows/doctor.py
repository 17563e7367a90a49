"""Whether this machine is fit to train on."""

import os
import platform
import shutil
import subprocess
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from eartune.core.errors import EartuneError
from eartune.core.files import cache_folder
from eartune.results.checks import Check, Status, make_check

_PACKAGES = ("eartune", "torch", "transformers", "peft", "safetensors", "huggingface_hub", "soundfile", "bitsandbytes")
_NO_ROOM_BYTES, _LITTLE_ROOM_BYTES = 1e9, 20e9


def doctor() -> dict[str, Any]:
    """`passed` is false if a check failed. A warning does not fail."""
    # Asked first, or this process would be among those on the GPU.
    listed = _ask_nvidia_smi("--query-gpu", "index,uuid")
    holders = _ask_nvidia_smi("--query-compute-apps", "gpu_uuid,pid,used_memory,process_name")
    devices = _devices({gpu["uuid"]: int(gpu["index"]) for gpu in listed})
    checks = [check for device in devices for check in _arithmetic(device["device"])]
    checks += _gpu_checks(devices, listed, holders) + _disk_checks()
    versions = {name: next((found.version for found in distributions(name=name)), None) for name in _PACKAGES}
    return {
        "passed": all(check["status"] != "failed" for check in checks),
        "versions": {"python": platform.python_version(), **versions},
        "devices": devices,
        "gpu_processes": holders,
        "checks": checks,
    }


def _ask_nvidia_smi(query: str, fields: str) -> list[dict[str, str]]:
    command, names = ["nvidia-smi", f"{query}={fields}", "--format=csv,noheader"], fields.split(",")
    try:
        lines = subprocess.run(command, capture_output=True, text=True, check=True, timeout=30).stdout.splitlines()
    except (OSError, subprocess.SubprocessError):
        return []
    rows = [line.split(", ", len(names) - 1) for line in lines]
    return [dict(zip(names, row, strict=True)) for row in rows if len(row) == len(names)]


def _devices(smi_order: dict[str, int]) -> list[dict[str, Any]]:
    """In torch's order, so the first is the one that device=auto takes."""
    import psutil
    import torch

    devices: list[dict[str, Any]] = []
    for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
        gpu = torch.cuda.get_device_properties(index)
        known = {"device": f"cuda:{index}", "name": gpu.name, "memory_bytes": gpu.total_memory}
        devices.append(known | {"nvidia_smi_index": smi_order.get(f"GPU-{gpu.uuid}")})
    memory = psutil.virtual_memory().total
    if torch.backends.mps.is_available():
        devices.append({"device": "mps", "name": "Apple MPS", "memory_bytes": memory})
    return [*devices, {"device": "cpu", "name": f"{os.cpu_count()} cores", "memory_bytes": memory}]


def _arithmetic(device: str) -> list[Check]:
    from eartune.models.device import pick_compute
    from eartune.models.device_check import check_arithmetic

    try:
        computes = dict.fromkeys([pick_compute(device, "float32"), pick_compute(device)])
    except EartuneError as error:
        return [make_check("arithmetic", "failed", str(error))]
    results = [result for compute in computes for result in check_arithmetic(compute)]
    return [make_check("arithmetic", "passed" if right else "failed", detail) for right, detail in results]


def _gpu_checks(
    devices: list[dict[str, Any]], listed: list[dict[str, str]], holders: list[dict[str, str]]
) -> list[Check]:
    gpus = [device for device in devices if device["device"].startswith("cuda")]
    warnings = [
        f"{gpu['device']} is GPU {gpu['nvidia_smi_index']} in nvidia-smi. The `device` setting takes torch's number."
        for index, gpu in enumerate(gpus)
        if gpu["nvidia_smi_index"] not in (None, index)
    ]
    if listed and not gpus:
        warnings.append("nvidia-smi lists a GPU that torch does not see. Check torch's build and CUDA_VISIBLE_DEVICES.")
    numbers = {gpu["uuid"]: gpu["index"] for gpu in listed}
    warnings += [
        f"Process {each['pid']} ({each['process_name']}) holds {each['used_memory']} of nvidia-smi's GPU "
        f"{numbers.get(each['gpu_uuid'], each['gpu_uuid'])}."
        for each in holders
    ]
    if gpus and not listed:
        warnings.append("nvidia-smi did not answer, so other processes on the GPU cannot be seen.")
    if gpus and not warnings:
        return [
            make_check("gpu", "passed", "torch and nvidia-smi agree on the order, and no other process is on a GPU.")
        ]
    return [make_check("gpu", "warning", warning) for warning in warnings]


def _disk_checks() -> list[Check]:
    from huggingface_hub.constants import HF_HUB_CACHE

    checks = []
    for use, path in {"runs": Path.cwd(), "the encoder cache": cache_folder(), "downloads": Path(HF_HUB_CACHE)}.items():
        free = shutil.disk_usage(next(place for place in (path, *path.absolute().parents) if place.exists())).free
        status: Status = "failed" if free < _NO_ROOM_BYTES else "warning" if free < _LITTLE_ROOM_BYTES else "passed"
        checks.append(make_check("disk", status, f"{free / 1e9:.1f} GB is free for {use}, in {path}."))
    return checks
