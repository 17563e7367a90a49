"""Runs a server for as long as its own standard input is open: `python watchdog.py SCRATCH COMMAND...`.

The system closes that pipe however eartune ends, even by SIGKILL, so no server is left holding a GPU.
"""

import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import psutil

_SECONDS_BETWEEN_LOOKS, _SECONDS_TO_STOP = 1, 15


def watch(scratch: str, command: list[str]) -> None:
    ended = threading.Event()

    def wait_for_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        ended.set()

    for name in {"SIGINT", "SIGTERM", "SIGHUP"} & signal.Signals.__members__.keys():
        # These reach the parent too, and its end closes the pipe. A handler is not inherited, as ignoring would be.
        signal.signal(signal.Signals[name], lambda *_: None)
    threading.Thread(target=wait_for_parent, daemon=True).start()
    server = psutil.Popen(command, stdin=subprocess.DEVNULL)
    # Workers are noted while the server lives, since those that outlive it can no longer be traced to it.
    family = {server}
    while server.poll() is None:
        is_last_look = ended.wait(_SECONDS_BETWEEN_LOOKS)
        with suppress(psutil.NoSuchProcess):
            family.update(server.children(recursive=True))
        if is_last_look:
            break
    # The server first, so that it may end its workers in good order.
    for processes, how in (([server], "terminate"), (list(family), "kill")):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                getattr(process, how)()
        with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
            server.wait(_SECONDS_TO_STOP)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    watch(sys.argv[1], sys.argv[2:])
