"""One writer at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from eartune.core.errors import EartuneError


@contextmanager
def sole_writer(target: Path, lock_file: Path) -> Iterator[None]:
    """The system drops the lock when its process dies, so a killed run never blocks the next one."""
    lock = FileLock(lock_file, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise EartuneError("another eartune is writing here. Wait for it, or choose another --out.", target) from None
    try:
        yield
    finally:
        lock.release()
