"""Cuts long audio where nobody speaks."""

import numpy as np

from eartune.audio.decode import count_samples, cut, stream_audio
from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE, AudioRef

FRAME = SAMPLE_RATE // 100
# The closure of a stop consonant is silent too, but shorter than this many frames.
_PAUSE_FRAMES = 25


def split_at_pauses(clip: AudioRef, max_seconds: float) -> list[AudioRef]:
    """Pieces that tile the clip. Each lasts at most `max_seconds`, and at least a quarter of that."""
    total, longest = count_samples(clip), int(max_seconds * SAMPLE_RATE)
    if total <= longest:
        return [clip]
    if longest < 10 * FRAME:
        raise EartuneError(f"audio cannot be cut into pieces of {max_seconds:g} s. Allow at least 0.1 s.")
    loudness = _loudness(clip)
    shortest = longest // 4
    cuts = [0]
    while total - cuts[-1] > longest:
        first = (cuts[-1] + shortest) // FRAME + 1
        last = min(cuts[-1] + longest, total - shortest) // FRAME
        # Of two pauses that are about as quiet, the later one makes fewer pieces.
        cost = loudness[first:last] * np.linspace(2, 1, last - first)
        cuts.append((first + int(cost.argmin())) * FRAME)
    return [cut(clip, start, end) for start, end in zip(cuts, [*cuts[1:], total], strict=True)]


def frame_power(clip: AudioRef) -> np.ndarray:
    return np.concatenate(list(map(power_of_frames, stream_audio(clip))))


def power_of_frames(samples: np.ndarray) -> np.ndarray:
    return samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME).var(axis=1)


def _loudness(clip: AudioRef) -> np.ndarray:
    """The power around each 10 ms frame, weighted so that it is least in the middle of a pause."""
    window = np.hanning(2 * _PAUSE_FRAMES + 1)
    return np.convolve(np.pad(frame_power(clip), _PAUSE_FRAMES, "edge"), window, "valid") + 1e-12
