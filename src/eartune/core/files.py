"""Writes that either finish or leave the old content in place."""

import gzip
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson
import xxhash

StrPath = str | os.PathLike[str]

# While files move into a folder that was there already, this lists them, so that a later command knows whose they are.
MOVING_FILE = ".eartune-moving"

_SCRATCH = re.compile(r"\..+\.(\d+)\.partial")
_JSON = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS | orjson.OPT_APPEND_NEWLINE


def listed(given: Any) -> list[Any]:
    """An argument that takes one path or name, several, or none."""
    return [given] if isinstance(given, str | os.PathLike) else list(() if given is None else given)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def atomic(target: StrPath) -> Iterator[Path]:
    """Yield a scratch path for a file or a folder, which takes the target's place once it is wholly on disk.

    A link is written through, and a file keeps its mode. A folder that exists, which may be a mount point, is filled
    and not replaced. The scratch path's parent is private, and the caller may keep working files in it.
    """
    target = Path(os.path.realpath(target))
    home = target if target.is_dir() else target.parent
    try:
        home.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(f".{os.getpid()}.partial", scratch_prefix(target), home) as work:
            yield (scratch := Path(work, target.name))
            files = [path for path in [scratch, *scratch.rglob("*")] if path.is_file()]
            for file in files:
                with file.open("rb+") as written:
                    os.fsync(written.fileno())
            if home == target:
                _move_into(target, scratch, [file.relative_to(scratch) for file in files])
            else:
                _replace(target, scratch)
    except OSError as error:
        # A failed write names no file, and the scratch path is gone.
        if error.errno and (error.filename is None or scratch_prefix(target) in f"{error.filename}{error.filename2}"):
            error.filename = str(target)
        raise


def scratch_prefix(target: Path) -> str:
    """Not the name itself, which may be as long as a name can be."""
    return f".{xxhash.xxh32_hexdigest(os.fsencode(target.name))}-"


def is_scratch(path: Path) -> bool:
    return bool(_SCRATCH.fullmatch(path.name))


def remove_abandoned(paths: Iterable[Path]) -> None:
    """Of these paths, remove the scratch of processes that were killed."""
    for path in list(paths):
        if scratch := _SCRATCH.fullmatch(path.name):
            import psutil

            if not psutil.pid_exists(int(scratch[1])):
                remove(path)


def _replace(target: Path, scratch: Path) -> None:
    if target.is_file():
        shutil.copymode(target, scratch)
    scratch.replace(target)


def file_identity(file: Path) -> list[int]:
    """It survives a rename, and not a change."""
    status = file.lstat()
    return [status.st_size, status.st_mtime_ns]


def _move_into(folder: Path, scratch: Path, names: list[Path]) -> None:
    write_json(folder / MOVING_FILE, {str(name): file_identity(scratch / name) for name in names})
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        _replace(folder / name, scratch / name)
    (folder / MOVING_FILE).unlink()


def json_line(value: Any, option: int = _JSON) -> bytes:
    try:
        return orjson.dumps(value, option=option, default=str)
    except TypeError:
        # A file's name need not be Unicode, and only the slower library has an escape for its bytes.
        return json.dumps(value, sort_keys=bool(option & orjson.OPT_SORT_KEYS), default=_plain).encode() + b"\n"


def parse_json(text: bytes) -> Any:
    """What `json_line` wrote. Raises a `ValueError` for anything else."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        if b"\\udc" not in text:
            raise
        return json.loads(text)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else getattr(value, "__dict__", None) or str(value)


def write_json(path: StrPath, value: Any) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(json_line(value, _JSON | orjson.OPT_INDENT_2))


def write_json_lines(path: StrPath, rows: Iterable[Any]) -> None:
    """Compressed, if the name ends in .gz."""
    with atomic(path) as scratch, _opener(path)(scratch, "wb") as out:
        out.writelines(map(json_line, rows))


def read_json(path: StrPath) -> Any:
    """Read a file that eartune or a model's publisher wrote."""
    return parse_json(Path(path).read_bytes())


def read_json_lines(path: StrPath) -> list[Any]:
    """What `write_json_lines` wrote."""
    with _opener(path)(path, "rb") as lines:
        return list(map(parse_json, lines))


def _opener(path: StrPath) -> Any:
    return gzip.open if Path(path).suffix.lower() == ".gz" else open


def cache_folder() -> Path:
    """Where work that can be redone is kept between runs."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("EARTUNE_CACHE") or user_cache / "eartune")
