"""A frozen encoder's output on disk: one memory-mapped file for each clip, within a size budget."""

import os
import shutil
from pathlib import Path

import torch
import xxhash
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from eartune.checkpoint.source import model_files
from eartune.core.files import cache_folder
from eartune.core.fingerprint import file_fingerprint, fingerprint
from eartune.models.speech_lm import SpeechLM
from eartune.models.tensor_file import save_tensors
from eartune.recipe.schema import Recipe

# Raise it when the same weights and audio come to give other output.
_FORMAT_VERSION = 1


def encoder_fingerprint(model: SpeechLM) -> str:
    weights = xxhash.xxh3_128()
    for tensor in model.parts()["encoder"].state_dict().values():
        weights.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    # Configs hold what tensors do not show, such as the number of heads and the feature extractor's settings.
    configs = [file_fingerprint(file) for file in model_files(model.sources[0]) if file.name.endswith("config.json")]
    settings = model.architecture_settings(), model.compute.precision, model.compute.device.type
    return fingerprint(_FORMAT_VERSION, model.family, weights.hexdigest(), configs, settings)


class EncoderCache:
    def __init__(self, encoder: str, budget_bytes: float, root: Path | None = None) -> None:
        self._folder = (root or cache_folder()) / "encoder" / encoder
        # Features of speech can be turned back into speech, so only their owner reads them.
        self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(exist_ok=True)
        os.utime(self._folder)
        by_age = sorted(self._folder.parent.iterdir(), key=lambda folder: folder.stat().st_mtime)
        self._sizes = {folder: _size(folder) for folder in by_age}
        # Half of the free disk is left for checkpoints and everything else.
        self._budget = min(budget_bytes, sum(self._sizes.values()) + shutil.disk_usage(self._folder).free / 2)
        self.full = False

    def __contains__(self, key: str) -> bool:
        return self._path(key).is_file()

    def get(self, key: str) -> Tensor | None:
        try:
            return load_file(self._path(key))["frames"]
        except (OSError, SafetensorError):
            # Not there, evicted by another run, or torn by a power cut: all mean "compute it".
            return None

    def put(self, key: str, frames: Tensor) -> None:
        others = [folder for folder in self._sizes if folder != self._folder]
        while sum(self._sizes.values()) + frames.nbytes > self._budget:
            if not others:
                self.full = True
                return
            shutil.rmtree(others[0], ignore_errors=True)
            del self._sizes[others.pop(0)]
        path = self._path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        # Not `atomic`: an entry can be computed again, so it is not worth a sync for each clip.
        scratch = path.with_suffix(f".{os.getpid()}")
        save_tensors({"frames": frames}, scratch)
        self._sizes[self._folder] += scratch.stat().st_size
        scratch.replace(path)

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / f"{key}.safetensors"


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.glob("*/*.safetensors"))


def open_cache(model: SpeechLM, recipe: Recipe) -> EncoderCache | None:
    budget = recipe.speed.cache_gigabytes * 1e9
    return EncoderCache(encoder_fingerprint(model), budget) if budget else None
