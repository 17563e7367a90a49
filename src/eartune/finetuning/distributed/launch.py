"""How a run's processes come together: started here for `--devices`, or by torchrun or accelerate."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from eartune.core.errors import UsageError, suggest

if TYPE_CHECKING:
    from eartune.training.distributed.ranks import Ranks

_STRATEGIES = ("ddp", "fsdp")
_MOST_DEVICES = 64
_RENDEZVOUS_TIMEOUT = timedelta(minutes=10)


def is_worker() -> bool:
    """Whether a launcher started this process, and not as the job's first."""
    return _launched() > 1 and int(os.environ["RANK"]) > 0


def check_devices(devices: int | None, parallel: str) -> None:
    if parallel not in _STRATEGIES:
        raise UsageError(f"--parallel cannot be {parallel!r}. {suggest(parallel, _STRATEGIES)}")
    if devices is not None and not 1 <= devices <= _MOST_DEVICES:
        raise UsageError(f"--devices is from 1 to {_MOST_DEVICES}, on this host. For several hosts, use torchrun.")


@contextmanager
def launch(devices: int | None, parallel: str, device: str) -> Iterator["Ranks | None"]:
    """Yield None for a job of one process, which then need not wait for torch."""
    check_devices(devices, parallel)
    if _launched() > 1:
        if devices is not None:
            raise UsageError("the launcher has started the processes already. Leave --devices out.")
        with init_process_group(device, parallel, int(os.environ.get("LOCAL_RANK", 0))) as ranks:
            yield ranks
    elif devices and devices > 1:
        with _start(devices, parallel, device) as ranks:
            yield ranks
    else:
        yield None


@contextmanager
def init_process_group(
    device: str, parallel: str, local_rank: int, store: Path | None = None, size: int = -1
) -> Iterator["Ranks"]:
    """Join the others at the file `store`, or else where the launcher's environment says."""
    import torch

    from eartune.training.distributed.ranks import Ranks

    chosen = torch.device(_device_kind(device, local_rank + 1))
    if chosen.type == "cuda":
        torch.cuda.set_device(local_rank)
    where = {"init_method": store.as_uri(), "rank": local_rank, "world_size": size} if store else {}
    with Ranks.init_process_group(chosen, parallel == "fsdp", timeout=_RENDEZVOUS_TIMEOUT, **where) as ranks:
        yield ranks


@contextmanager
def _start(devices: int, parallel: str, device: str) -> Iterator["Ranks"]:
    """This is the main process, so that its errors and its report reach the caller as they do with one device."""
    import torch

    _device_kind(device, devices)
    threads = max(1, torch.get_num_threads() // devices)
    # They would otherwise listen on the host's public address.
    unset = {"GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"} - os.environ.keys()
    with ExitStack() as stack:
        store = Path(stack.enter_context(tempfile.TemporaryDirectory()), "store")
        for name in unset:
            os.environ[name] = "lo0" if sys.platform == "darwin" else "lo"
            stack.callback(os.environ.pop, name)
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        for rank in range(1, devices):
            command = [sys.executable, "-P", "-m", "eartune.finetuning.distributed.worker", device, parallel]
            command += map(str, (rank, store, devices))
            # In a session of its own, so that Ctrl-C reaches only the main process, which ends the others.
            environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
            worker = stack.enter_context(subprocess.Popen(command, env=environment, start_new_session=True))
            stack.callback(worker.kill)
        yield stack.enter_context(init_process_group(device, parallel, 0, store, devices))


def _launched() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "RANK" in os.environ else 1


def _device_kind(device: str, needed: int) -> str:
    import torch

    kind = device if device != "auto" else "cuda" if torch.cuda.is_available() else "cpu"
    if kind not in ("cpu", "cuda") or (device == "auto" and torch.backends.mps.is_available()):
        raise UsageError("several processes need device=cuda or device=cpu. Choose GPUs with CUDA_VISIBLE_DEVICES.")
    if kind == "cuda" and needed > torch.cuda.device_count():
        raise UsageError(f"this host has {torch.cuda.device_count()} GPUs, and each process needs one. Start fewer.")
    return kind
