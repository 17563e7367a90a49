"""What must be decided for a whole file before any part of it becomes mono at unit scale."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from eartune.core.errors import EartuneError
from eartune.core.files import StrPath

# Codecs and effects overshoot 1, but not by this much.
_LOUDEST_UNIT_SAMPLE = 2
# Fewer loud samples than this are clicks, for which the rest must not be turned down.
_CLICK_SAMPLES, _CLICK_SHARE = 1000, 0.01
_INTEGER_SCALES = (1 << 15, 1 << 23, 1 << 31)
# Louder samples overflow in a model, and the NaNs would stay in a cache that later requests share.
_LOUDEST = 1 << 16
# The sum of unrelated channels has all of their energy. A second whose sum has under this share of it cancels.
_CANCELLING_ENERGY = 0.4
# A mix is no use if such seconds hold this share of the file's energy.
_CANCELLED_SHARE = 0.25


class Levels(NamedTuple):
    """`channel` stands in for a mix that would cancel."""

    scale: float = 1
    channel: int | None = None

    def scaled(self, samples: np.ndarray, file: StrPath | None = None) -> np.ndarray:
        samples = samples if self.scale == 1 else samples / np.float32(self.scale)
        if not (peak := _peak(samples)) <= _LOUDEST:
            fault = "samples far outside -1 to 1" if math.isfinite(peak) else "NaN or infinite samples"
            raise EartuneError(f"the audio holds {fault}. Export it again.", file)
        return samples

    def mono(self, frames: np.ndarray, file: StrPath, channel: int | None = None) -> np.ndarray:
        """From frames by channels."""
        channel, count = self.channel if channel is None else channel, frames.shape[1]
        if channel is None and count > 1:
            return self.scaled(frames @ np.full(count, 1 / count, np.float32), file)
        return self.scaled(np.ascontiguousarray(frames[:, channel or 0]), file)


class Meter:
    """Takes a file in blocks of frames by channels. Blocks of any whole number of seconds give the same result."""

    def __init__(self, rate: int) -> None:
        self._rate, self._samples, self._loud_samples, self._peak = rate, 0, 0, 0.0
        self._energies, self._cancelled = np.zeros(1), 0.0
        # Whether every sample so far is finite and at unit scale.
        self.in_range = True

    def add(self, block: np.ndarray) -> np.ndarray:
        """Returns the block, as it came."""
        finite = block
        self._samples += block.size
        if not _peak(block) <= _LOUDEST_UNIT_SAMPLE:
            self.in_range, finite = False, np.nan_to_num(block, posinf=0, neginf=0)
            self._loud_samples += int(np.count_nonzero(abs(finite) > _LOUDEST_UNIT_SAMPLE))
            self._peak = max(self._peak, _peak(finite))
        for start in range(0, len(block), self._rate) if block.shape[1] > 1 else ():
            second = np.array(finite[start : start + self._rate].T, np.float64, order="C")
            second -= second.mean(axis=1, keepdims=True)
            energies, summed = np.einsum("ij,ij->i", second, second), second.sum(axis=0)
            self._energies = self._energies + energies
            if np.einsum("i,i", summed, summed) < _CANCELLING_ENERGY * energies.sum():
                self._cancelled += energies.sum()
        return block

    def levels(self) -> Levels:
        # Not a mix with one side inverted, which would cancel whatever is in phase.
        cancels = self._cancelled > _CANCELLED_SHARE * self._energies.sum()
        is_loud = self._loud_samples > min(_CLICK_SAMPLES, _CLICK_SHARE * self._samples)
        return Levels(_scale_for(self._peak) if is_loud else 1, int(self._energies.argmax()) if cancels else None)


def measure(blocks: Iterable[np.ndarray], rate: int) -> Levels:
    meter = Meter(rate)
    for block in blocks:
        meter.add(block)
    return meter.levels()


def _scale_for(peak: float) -> float:
    # So low a peak may be a float recorder's overload, which an integer's scale would turn to silence.
    if peak <= 128:
        return 2 ** math.ceil(math.log2(peak))
    return next((scale for scale in _INTEGER_SCALES if peak <= _LOUDEST_UNIT_SAMPLE * scale), 1)


def _peak(samples: np.ndarray) -> float:
    """NaN if any sample is."""
    return float(np.maximum(samples.max(initial=0), -samples.min(initial=0)))
