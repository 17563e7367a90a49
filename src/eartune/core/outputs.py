"""Claims an output before any work is done, so that nothing of the user's is lost and no work is wasted."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from eartune.core.errors import EartuneError, printable
from eartune.core.files import (
    MOVING_FILE,
    StrPath,
    file_identity,
    is_scratch,
    read_json,
    remove,
    remove_abandoned,
    scratch_prefix,
    write_json,
)
from eartune.core.fingerprint import fingerprint
from eartune.core.stored import FORMAT_VERSIONS, read_stored

RECORD_FILE = "run.json"


def claim_files(outs: Iterable[StrPath], overwrite: bool, inputs: Iterable[StrPath] = ()) -> None:
    """`inputs` are never replaced, even with `overwrite`. They are looked at only if some output exists."""
    paths = list(map(Path, outs))
    for path in (existing := [path for path in paths if path.exists()]):
        if not path.is_file():
            kind = "a folder" if path.is_dir() else "a device or a pipe"
            raise EartuneError(f"this is {kind}. Name the file to write, such as out.jsonl.", path)
    spare_inputs(existing, inputs)
    if existing and not overwrite:
        raise files_error(existing, "Choose another name, or pass --overwrite.")
    _prepare(paths)


def spare_inputs(outs: Iterable[StrPath], inputs: Iterable[StrPath]) -> None:
    """Refuse an output that is an input, under any name or link."""
    if written := {identity: out for out in outs if (identity := _identity(out))}:
        for identity in filter(written.__contains__, filter(None, map(_identity, inputs))):
            raise EartuneError("this is one of the inputs, and is not overwritten. Name a new file.", written[identity])


def files_error(existing: Sequence[Path], fix: str, why: str = "") -> EartuneError:
    """It names every file, so that --overwrite replaces none that the user has not seen."""
    if len(existing) == 1:
        return EartuneError(f"the file exists{why}. {fix}", existing[0])
    names = "".join(f"\n  {printable(file)}" for file in existing)
    return EartuneError(f"these {len(existing):,} files exist{why}. {fix}{names}")


def claim_folder(out: Path, source: Path | None = None) -> None:
    """It must be new or empty, and outside the folder `source` that it is made from."""
    if (moving := out / MOVING_FILE).is_file():
        _undo_move(moving)
    if out.is_file() or _contents(out) or (source and out.resolve().is_relative_to(source)):
        raise EartuneError("this is not an empty folder, and is not overwritten. Choose a new one for --out.", out)
    _prepare([out])


def _prepare(targets: Iterable[Path]) -> None:
    """See that each can be written, and remove the scratch that a killed command left for it."""
    prefixes: dict[Path, set[str]] = defaultdict(set)
    for target in (Path(os.path.realpath(each)) for each in targets):
        prefixes[target if target.is_dir() else target.parent].add(scratch_prefix(target))
    for folder, own in prefixes.items():
        nearest = next(each for each in (folder, *folder.parents) if each.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise EartuneError("this is not a folder that can be written to. Choose another --out.", nearest)
        remove_abandoned(path for path in folder.glob(".*.partial") if path.name.partition("-")[0] + "-" in own)


def _undo_move(moving: Path) -> None:
    """Take back the files of a command that was stopped as it moved them in, but none that the user has saved since."""
    moved = {Path(name): identity for name, identity in read_json(moving).items()}
    for name in (name for name in moved if not name.is_absolute() and ".." not in name.parts):
        if (file := moving.parent / name).is_file() and file_identity(file) == moved[name]:
            file.unlink()
        for folder in name.parents[:-1]:
            with suppress(OSError):
                (moving.parent / folder).rmdir()
    moving.unlink()


def _contents(folder: Path) -> list[Path]:
    """What makes a folder not empty. A new disk has a lost+found."""
    return [path for path in folder.glob("*") if not path.name.startswith(".") and path.name != "lost+found"]


def _identity(path: StrPath) -> tuple[int, int] | None:
    try:
        status = os.stat(path)  # noqa: PTH116 - a `Path` for each clip of a corpus would cost more than this
    except OSError:
        return None
    return status.st_dev, status.st_ino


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
        if self.folder.is_file() or (set(_contents(self.folder)) - {prepared} and not self.started):
            raise EartuneError("this is not an empty folder or an earlier run. Choose another --out.", self.folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        with sole_writer(self.folder):
            for abandoned in list(filter(is_scratch, self.folder.rglob(".*.partial"))):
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
def sole_writer(target: Path) -> Iterator[None]:
    """The system drops the lock when its process dies, so a killed run never blocks the next one."""
    # Nothing may be writable beside a folder that is a mount point.
    lock = FileLock(target / ".lock" if target.is_dir() else target.with_name(f".{target.name}.lock"), blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise EartuneError("another eartune is writing here. Wait for it, or choose another --out.", target) from None
    try:
        yield
    finally:
        lock.release()
