"""A frozen encoder's output on disk: one memory-mapped file for each clip, within a size budget."""

import os
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import torch
import xxhash
from filelock import FileLock
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from eartune.checkpoint.source import model_files
from eartune.core.cache import Cache, CacheError
from eartune.core.fingerprint import file_fingerprint, fingerprint
from eartune.core.progress import warn
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.schema import Recipe

# Raise it when the same weights and audio come to give other output.
_FORMAT_VERSION = 2


def encoder_fingerprint(model: SpeechLM) -> str:
    weights = xxhash.xxh3_128()
    for tensor in model.parts()["encoder"].state_dict().values():
        weights.update(_bytes_of(tensor))
    # Configs hold what tensors do not show, such as the number of heads and the feature extractor's settings.
    configs = [file_fingerprint(file) for file in model_files(model.sources[0]) if file.name.endswith("config.json")]
    settings = model.architecture_settings(), model.compute.precision, model.compute.device.type
    return fingerprint(_FORMAT_VERSION, model.family, weights.hexdigest(), configs, settings)


def _bytes_of(tensor: Tensor) -> memoryview:
    return tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data


class EncoderCache:
    """It never fails: what it cannot keep, or finds damaged, is computed again."""

    def __init__(self, encoder: str, budget_bytes: float, root: Path | None = None) -> None:
        self._cache = Cache("encoder", root)
        self._folder, self._budget = self._cache.folder / encoder, budget_bytes
        self.full = self._unwritable = False
        # Every process that writes to the cache counts its bytes in this one file.
        self._tally = self._cache.folder / "eartune.size"
        with self._unless_unwritable():
            self._cache.make_folder(self._folder)
            os.utime(self._folder)
            # Half of the free disk is left for checkpoints and everything else.
            self._budget = min(budget_bytes, self._recount() + shutil.disk_usage(self._folder).free / 2)

    def __contains__(self, key: str) -> bool:
        return os.path.isfile(self._path(key))  # noqa: PTH113 - `Path` raises in a folder that cannot be read

    def get(self, key: str) -> Tensor | None:
        with suppress(OSError, SafetensorError), safe_open(self._path(key), "pt") as entry:
            frames = entry.get_tensor("frames")
            if entry.metadata() == self._stamp(key, frames):
                return frames
        return None

    def put(self, key: str, frames: Tensor) -> None:
        # A damaged entry is replaced even in a full cache.
        if self._unwritable or (self.full and key not in self):
            return
        frames = frames.detach().cpu().contiguous()
        content = save({"frames": frames}, self._stamp(key, frames))
        with self._unless_unwritable():
            path = self._path(key)
            if self._reserve(len(content) - (path.stat().st_size if key in self else 0)):
                with self._cache.writing(path) as scratch:
                    scratch.write_bytes(content)
            else:
                self.full = True

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / f"{key}.safetensors"

    def _stamp(self, key: str, frames: Tensor) -> dict[str, str]:
        content = xxhash.xxh3_128_hexdigest(_bytes_of(frames))
        return {"digest": fingerprint(self._folder.name, key, frames.dtype, list(frames.shape), content)}

    @contextmanager
    def _unless_unwritable(self) -> Iterator[None]:
        try:
            with self._cache.explained():
                yield
        except CacheError as error:
            self.full = self._unwritable = True
            warn(f"{error} Meanwhile, clips that it lacks are encoded at each use.")

    def _reserve(self, size: int) -> bool:
        """Other encoders make room, the least recently used first."""
        self._cache.make_folder(self._folder)
        with self._locked():
            used = self._size() if (tally := self._read_tally()) is None else tally
            if used + size > self._budget:
                others = (each for each in self._cache.folder.iterdir() if each.is_dir() and each != self._folder)
                for other in sorted(others, key=lambda each: each.stat().st_mtime):
                    if used + size > self._budget:
                        self._cache.remove(files := self._cache.files(other))
                        used -= sum(status.st_size for status in files.values())
            fits = used + size <= self._budget
            self._write_tally(used + size if fits else used)
        return fits

    def _recount(self) -> int:
        """A kill, or a user who deletes entries, leaves the tally too high."""
        before, used = self._read_tally(), self._size()
        with self._locked():
            # If it has moved, a process that has counted already is writing.
            if self._read_tally() == before:
                self._write_tally(used)
        return used

    def _locked(self) -> AbstractContextManager[object]:
        return FileLock(self._tally.with_suffix(".lock")).acquire(timeout=60, poll_interval=0.001)

    def _size(self) -> int:
        return sum(status.st_size for file, status in self._cache.files().items() if file.parent != self._cache.folder)

    def _read_tally(self) -> int | None:
        with suppress(OSError, ValueError):
            return int(self._tally.read_bytes())
        return None

    def _write_tally(self, used: int) -> None:
        # In place, because some file systems flush a file that is emptied and written again.
        with os.fdopen(os.open(self._tally, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as tally:
            tally.write(b"%20d" % used)


def open_cache(model: SpeechLM, recipe: Recipe) -> EncoderCache | None:
    budget = recipe.speed.cache_gigabytes * 1e9
    return EncoderCache(encoder_fingerprint(model), budget) if budget else None
