"""What the caches share: private folders, whole entries, and knowing which files are theirs."""

import os
import platform
import re
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from eartune.core.files import cache_folder, is_scratch, remove_abandoned
from eartune.core.fingerprint import fingerprint

CacheName = Literal["encoder", "decoded", "unpacked"]

# The user may keep other things in the same folder, so only paths of these forms are ever counted or removed.
_DIGEST, _SCRATCH = "[0-9a-f]{32}", r"(\.\d+\.partial)?"
OWN_PATHS: dict[CacheName, re.Pattern[str]] = {
    "encoder": re.compile(rf"{_DIGEST}/[0-9a-f]{{2}}/{_DIGEST}\.(safetensors|\d+)|eartune\.(size|lock)"),
    "decoded": re.compile(rf"\.?{_DIGEST}\.(flac|digest){_SCRATCH}"),
    "unpacked": re.compile(rf"[0-9a-f]{{2}}/\.?{_DIGEST}\.\w+{_SCRATCH}"),
}
_DAY_SECONDS = 24 * 3600


class CacheError(OSError):
    """A fault of the cache. It is no `EartuneError`, so that it is never taken for a bad row."""


class Cache:
    """Entries are not synced to disk, which would be slow. Whoever reads one checks it."""

    def __init__(self, name: CacheName, root: Path | None = None) -> None:
        self._root, self._own_paths = root or cache_folder(), OWN_PATHS[name]
        self.folder = self._root / name
        # Speech and its features are for their owner alone. A folder that the user chose keeps its mode.
        for folder in [self.folder] if root or os.environ.get("EARTUNE_CACHE") else [self._root, self.folder]:
            with suppress(OSError):
                if (mode := folder.stat().st_mode) & 0o077:
                    folder.chmod(mode & ~0o077)

    def make_folder(self, folder: Path) -> None:
        if not folder.is_dir():
            if folder != self._root:
                self.make_folder(folder.parent)
            folder.mkdir(0o700, parents=True, exist_ok=True)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except CacheError:
            raise
        except OSError as error:
            cause = f"the cache cannot be written ({error.strerror or error})."
            raise CacheError(f"{self.folder}: {cause} Make room there, or set EARTUNE_CACHE.") from None

    @contextmanager
    def writing(self, entry: Path) -> Iterator[Path]:
        """Yield a scratch path, which becomes the entry. Raises a `CacheError` if that fails."""
        scratch = self.folder / f"{_host_prefix()}{threading.get_ident()}.{os.getpid()}.partial"
        try:
            with self.explained():
                self.make_folder(entry.parent)
                self._remove_abandoned()
                yield scratch
                scratch.replace(entry)
        finally:
            with suppress(OSError):
                scratch.unlink()

    def files(self, folder: Path | None = None) -> dict[Path, os.stat_result]:
        """The cache's own files, or those in one of its folders."""
        found = {}
        for parent, _, names in os.walk(folder or self.folder):
            inside = "".join(f"{part}/" for part in Path(parent).relative_to(self.folder).parts)
            for file in (Path(parent, name) for name in names if self._own_paths.fullmatch(inside + name)):
                # Another process may be evicting it.
                with suppress(FileNotFoundError):
                    found[file] = file.lstat()
        return found

    def remove(self, files: Iterable[Path]) -> None:
        """Also removes the folders that this empties."""
        folders: set[Path] = set()
        for file in files:
            file.unlink(missing_ok=True)
            folders.update(file.relative_to(self.folder).parents[:-1])
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):
                (self.folder / folder).rmdir()

    def clear(self) -> None:
        if self.folder.is_dir():
            with self.explained():
                self._remove_abandoned()
                self.remove(self.files())

    def _remove_abandoned(self) -> None:
        for name in os.listdir(self.folder):  # noqa: PTH208 - a `Path` for each name would cost more than a write
            if name.startswith(".eartune-") and is_scratch(scratch := self.folder / name):
                with suppress(FileNotFoundError):
                    if name.startswith(_host_prefix()):
                        remove_abandoned([scratch])
                    # The processes of another host cannot be seen from here.
                    if scratch.stat().st_mtime < time.time() - _DAY_SECONDS:
                        scratch.unlink()


def _host_prefix() -> str:
    return f".eartune-{fingerprint(platform.node())[:8]}-"
