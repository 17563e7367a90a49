"""Audio in the cache: long compressed files once decoded, and clips that were inside other files."""

import io
import os
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

import soundfile

from eartune.core.cache import Cache, CacheError
from eartune.core.files import cache_folder
from eartune.core.fingerprint import file_fingerprint
from eartune.core.progress import warn

Target = Path | IO[bytes]

# A shuffled corpus needs all of its long recordings at once, so the cache gives way only to a filling disk.
_DECODED_SHARE_OF_DISK = 0.5
# Two threads that want one long file would otherwise both decode it.
_DECODING = threading.Lock()
# Entries that the cache would not take. None is dropped, since each slice would then decode its whole file.
_IN_MEMORY: dict[str, bytes] = {}
_MOST_BYTES_IN_MEMORY = 1 << 30


def open_sound(target: Target, *options: str | int, **named: str) -> soundfile.SoundFile:
    # soundfile refuses a name that is not UTF-8, unless it comes as bytes. Windows takes text.
    name = os.fsencode(target) if isinstance(target, Path) and os.name != "nt" else target
    return soundfile.SoundFile(name, *options, **named)


def find_decoded(key: str) -> soundfile.SoundFile | None:
    if key in _IN_MEMORY:
        return open_sound(io.BytesIO(_IN_MEMORY[key]))
    entry, digest = _decoded_paths(Cache("decoded"), key)
    with suppress(OSError, soundfile.SoundFileError):
        if digest.read_bytes() == file_fingerprint(entry).encode():
            # Touching the entry itself would have every slice check it again.
            with suppress(OSError):
                os.utime(digest)
            return open_sound(entry)
    return None


def keep_decoded(key: str, write: Callable[[Target], object]) -> soundfile.SoundFile:
    """The same samples, whether they go to the cache or, failing that, to memory."""
    with _DECODING:
        if found := find_decoded(key):
            return found
        cache = Cache("decoded")
        entry, digest = _decoded_paths(cache, key)
        try:
            with cache.writing(entry) as scratch:
                _prune(cache)
                write(scratch)
            with cache.explained():
                digest.write_text(file_fingerprint(entry))
            if found := find_decoded(key):
                return found
            raise CacheError(f"{cache.folder}: the cache lost what was written to it. Set EARTUNE_CACHE.")
        except CacheError as error:
            if sum(map(len, _IN_MEMORY.values())) >= _MOST_BYTES_IN_MEMORY:
                raise
            if not _IN_MEMORY:
                warn(f"{error} Meanwhile, decoded audio stays in memory.")
        write(buffer := io.BytesIO())
        _IN_MEMORY[key] = buffer.getvalue()
        return open_sound(io.BytesIO(_IN_MEMORY[key]))


def _decoded_paths(cache: Cache, key: str) -> tuple[Path, Path]:
    return cache.folder / f"{key}.flac", cache.folder / f"{key}.digest"


def _prune(cache: Cache) -> None:
    """Remove the least recently used entries that are over the budget."""
    files = cache.files()
    room = _DECODED_SHARE_OF_DISK * (shutil.disk_usage(cache.folder).free + sum(s.st_size for s in files.values()))
    for file in sorted(files, key=lambda file: -files.get(file.with_suffix(".digest"), files[file]).st_mtime):
        room -= files[file].st_size
        if room <= 0:
            cache.remove([file])


def unpacked_folder() -> Path:
    return cache_folder().resolve() / "unpacked"


def is_intact(unpacked: Path) -> bool:
    """An unpacked file is named by the digest of its content."""
    try:
        return file_fingerprint(unpacked) == unpacked.stem
    except OSError:
        return False


def check_if_unpacked(file: Path) -> None:
    """Only the reader of a data set can rebuild such a file."""
    if (folder := file.parent.parent).name == "unpacked" and folder == unpacked_folder() and not is_intact(file):
        cause = "a clip in the cache was damaged or removed."
        raise CacheError(f"{folder}: {cause} Any command that reads its data set unpacks it again.")
