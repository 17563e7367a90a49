"""Stops a command at each of its file operations in turn, and runs it again. It is a program, since it forks.

    python stopping.py PLACE PART PARTS EARTUNE_ARGUMENT...

The command writes under PLACE, where its cache is too. This prints a JSON line for the unbroken run. Then, for each
operation in that part of the run, it prints one for a kill and one for a full disk: how the command ended, and what
it left when it was repeated. Stops that leave the same files share one repetition.
"""

import errno
import gc
import hashlib
import itertools
import json
import os
import re
import resource
import shutil
import signal
import sys
import threading
import traceback
from contextlib import redirect_stdout, suppress
from pathlib import Path

from commands import saved_step

from eartune.cli.main import main
from eartune.results.store import PredictionLog

_CHANGES = {"os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.chmod", "os.utime", "os.truncate", "os.link", "write"}
_NEED_SPACE = {"os.mkdir", "os.rename", "write"}


class Disk:
    """Counts what changes the files under a folder. At operation `at`, the process dies or the disk fills."""

    def __init__(self, place, how=None, at=None):
        self.place, self.how, self.at, self.operations, self.full = str(place), how, at, [], False
        self.lock = threading.Lock()
        sys.addaudithook(self.hear)
        # Python reports neither of these by itself.
        for owner, name in ((os, "fsync"), (PredictionLog, "append")):
            setattr(owner, name, self.announced(getattr(owner, name)))

    def announced(self, function):
        def call(*arguments):
            sys.audit("write", f"{self.place}/{function.__name__}")
            return function(*arguments)

        return call

    def hear(self, event, arguments):
        if event not in _CHANGES and not (event == "open" and arguments[2] & os.O_CREAT):
            return
        path = str(arguments[0])
        # `rmtree` names files from their folder's descriptor.
        inside = path.startswith(self.place) or (event in ("os.remove", "os.rmdir") and not Path(path).is_absolute())
        if not inside or (event == "os.mkdir" and Path(path).is_dir()):
            return
        with self.lock:
            if len(self.operations) == self.at:
                self.stop()
            self.operations.append(f"{event} {path.removeprefix(self.place)}")
        if self.full and event in _NEED_SPACE:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    def stop(self):
        if self.how == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        # The system then fails the writes of compiled libraries too, part of the way through.
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))
        self.full = True


def run(place, how=None, at=None):
    """In a child process. Returns its exit status, what it said, and its operations."""
    (heard, said), (counted, count) = os.pipe(), os.pipe()
    if not (child := os.fork()):
        os.dup2(said, 1), os.dup2(said, 2)
        disk, status = Disk(place, how, at), 0
        try:
            main()
        except SystemExit as exit:
            status = exit.code
        except BaseException:
            traceback.print_exc()
            status = 99
        os.close(1), os.close(2), os.close(said)
        os.write(count, json.dumps(disk.operations).encode())
        os._exit(status)
    os.close(said), os.close(count)
    with os.fdopen(heard) as output, os.fdopen(counted) as operations:
        said, operations = output.read(), json.loads(operations.read() or "[]")
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), said, operations


def contents(folder):
    """A digest of each file. Times differ from run to run, and TensorBoard starts a new file each time."""
    found = {}
    for file in sorted(file for file in folder.rglob("*") if file.is_file() and file.parent.name != "tensorboard"):
        content = file.read_bytes()
        if file.name == "report.json":
            content = json.dumps(json.loads(content) | {"timing": None, "plan": None}).encode()
        if file.suffix == ".safetensors":
            # The library writes a header's metadata in any order.
            end = 8 + int.from_bytes(content[:8], "little")
            content = json.dumps(json.loads(content[8:end]), sort_keys=True).encode() + content[end:]
        found[str(file.relative_to(folder))] = file.name == "report.html" or hashlib.md5(content).hexdigest()
    return found


def state(place):
    """What a repeated command would find. It reads no scratch, so only where some lies counts."""
    found = set()
    for path in (path for path in place.rglob("*") if path.parent.name != "tensorboard"):
        outside, *scratch = re.split(r"[^/]+\.\d+\.partial", str(path))
        if scratch or path.is_dir():
            found.add((outside, bool(scratch)))
        else:
            found.add((outside, saved_step(place / "out") if path.stem == "resume" else path.stat().st_size))
    return frozenset(found)


def repeat(place):
    status, said, _ = run(place)
    return {"status": status, "said": said, "files": contents(place / "out")}


if __name__ == "__main__":
    _, place, part, parts, *arguments = sys.argv
    place, sys.argv = Path(place), ["eartune", *arguments]
    os.environ["EARTUNE_CACHE"] = str(place / "cache")
    # Once here, so that no child waits for imports.
    with suppress(SystemExit), redirect_stdout(sys.stderr):
        main()
    assert (place / "out/model").is_dir()
    gc.freeze()
    shutil.rmtree(place)
    _, _, operations = run(place)
    print(json.dumps(contents(place / "out")), flush=True)
    repeated, first, end = {}, *(len(operations) * each // int(parts) for each in (int(part), int(part) + 1))
    for at, how in itertools.product(range(first, end), ("kill", "full")):
        # Removing and marking files take no space, so they cannot be the first to fail.
        if how == "full" and operations[at].split()[0] not in {"open", *_NEED_SPACE}:
            continue
        # To a kill, a sync changes nothing.
        if how == "kill" and operations[at] == "write /fsync":
            continue
        shutil.rmtree(place, ignore_errors=True)
        status, said, _ = run(place, how, at)
        if (left := state(place)) not in repeated:
            repeated[left] = repeat(place)
        stop = {"how": how, "operation": f"{at}: {operations[at]}", "status": status, "said": said}
        print(json.dumps(stop | {"repeated": repeated[left]}), flush=True)
