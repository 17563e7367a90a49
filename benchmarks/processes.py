"""Work in a process of its own, with an empty cache, so that it gains nothing from other work and has its own peak."""

import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stdout
from typing import Any, NamedTuple

_IMPORTED_ONCE = ["eartune.models.loading", "eartune.finetuning.setup", "peft.tuners.lora.bnb"]


class Finished(NamedTuple):
    seconds: float
    peak_gb: float
    result: dict[str, Any]


def apart(job: Callable[..., Any], *arguments: Any) -> Any:
    # A fork spares each process the imports, but cannot use a GPU.
    context = multiprocessing.get_context(
        "spawn" if shutil.which("nvidia-smi") or sys.platform == "darwin" else "forkserver"
    )
    context.set_forkserver_preload(_IMPORTED_ONCE)
    with ProcessPoolExecutor(1, context) as process:
        return process.submit(_with_cold_cache, job, *arguments).result()


def run_eartune(*arguments: object, client: Callable[[dict[str, Any]], None] | None = None) -> Finished:
    """The real command, from start to exit. Its peak is at least the caller's, so the caller must not import torch.

    A server is stopped once `client`, which is given what it printed, has returned.
    """
    command = [sys.executable, "-m", "eartune", *map(str, arguments), "--json"]
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as log:
        started, variables = time.perf_counter(), os.environ | {"EARTUNE_CACHE": cache}
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=variables, text=True) as process:
            printed = process.stdout.readline() if client else ""
            if printed:
                try:
                    client(json.loads(printed))
                finally:
                    os.kill(process.pid, signal.SIGTERM)
            printed += process.stdout.read()
            *_, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        # A verdict of "worse" or a found leak fails the command too, but its work was done.
        if not printed:
            log.seek(0)
            raise RuntimeError(f"`eartune {' '.join(command[3:])}` failed:\n{log.read()[-2000:]}")
    return Finished(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, json.loads(printed))


def _with_cold_cache(job: Callable[..., Any], *arguments: Any) -> Any:
    # Data loaders fork, as they do in a program of their own.
    multiprocessing.set_start_method("fork", force=True)
    with tempfile.TemporaryDirectory() as cache, redirect_stdout(sys.stderr):
        os.environ["EARTUNE_CACHE"] = cache
        return job(*arguments)
