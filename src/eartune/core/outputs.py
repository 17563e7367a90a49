"""Claims an output before any work is done, so that nothing of the user's is lost and no work is wasted."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from eartune.core.errors import EartuneError
from eartune.core.files import StrPath, remove, write_json
from eartune.core.fingerprint import fingerprint
from eartune.core.stored import FORMAT_VERSIONS, read_stored

RECORD_FILE = "run.json"


def claim_file(out: StrPath, overwrite: bool, inputs: Iterable[StrPath] = ()) -> None:
    """`inputs` are never replaced, even with `overwrite`."""
    path = Path(out)
    if path.is_dir():
        raise EartuneError("this is a folder. Name the file to write, such as out.jsonl.", out)
    nearest = next(parent for parent in path.absolute().parents if parent.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise EartuneError("this is not a folder that can be written to. Choose another --out.", nearest)
    if path.exists() and any(Path(each).exists() and path.samefile(each) for each in inputs):
        raise EartuneError("this is one of the inputs, and is not overwritten. Name a new file.", out)
    if path.exists() and not overwrite:
        raise EartuneError("the file exists. Choose another name, or replace it with --overwrite.", out)


def claim_folder(out: Path, source: Path | None = None) -> None:
    """It must be new or empty, and outside the folder `source` that it is made from."""
    if out.is_file() or any(out.glob("*")) or (source and out.resolve().is_relative_to(source)):
        raise EartuneError("this is not an empty folder, and is not overwritten. Choose a new one for --out.", out)


class WorkFolder:
    """An output folder that belongs to one command, which can resume in it, and to one process at a time."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.record_file = folder, folder / RECORD_FILE

    @property
    def started(self) -> bool:
        return self.record_file.is_file()

    def record(self) -> dict[str, Any]:
        return read_stored(self.record_file, "run")

    @contextmanager
    def hold(self, prepared: Path | None = None) -> Iterator[None]:
        """Lock the folder. It must have been started, or be empty but for what the caller `prepared` in it."""
        visible = [path for path in self.folder.glob("*") if not path.name.startswith(".") and path != prepared]
        if self.folder.is_file() or (visible and not self.started):
            raise EartuneError("this is not an empty folder or an earlier run. Choose another --out.", self.folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        with sole_writer(self.folder, self.folder / ".lock"):
            for abandoned in list(self.folder.rglob(".*.partial")):
                remove(abandoned)
            yield

    def require_inputs(self, inputs: Mapping[str, Any]) -> None:
        """Refuse a folder that was started with other inputs."""
        stored = self.record()["inputs"] if self.started else inputs
        names = {**stored, **inputs}
        self._refuse([name for name in names if fingerprint(stored.get(name)) != fingerprint(inputs.get(name))])

    def start(self, inputs: Mapping[str, Any], **more: Any) -> None:
        """Record what the folder is for. `more` is stored too, and may change between restarts."""
        identity = self.record()["fingerprint"] if self.started else fingerprint(inputs, more.get("settings"))
        record = {"format_version": FORMAT_VERSIONS["run"], "fingerprint": identity, "inputs": inputs}
        write_json(self.record_file, record | more)

    def _refuse(self, changed: Sequence[str]) -> None:
        if changed:
            raise EartuneError(
                f"this folder holds a run with different {', '.join(changed)}. Its results would not be this "
                "command's, and are not overwritten. Choose another --out.",
                self.folder,
            )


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
