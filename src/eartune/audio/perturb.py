"""Changes to audio that leave its words as they are."""

import numpy as np
import soxr

from eartune.core.records import SAMPLE_RATE


def change_speed(samples: np.ndarray, factor: float) -> np.ndarray:
    """Play `factor` times as fast, pitch included, as Kaldi and sox do. The length is `round(len / factor)`."""
    if factor == 1:
        return samples
    count = max(1, round(len(samples) / factor))
    changed = soxr.resample(samples, SAMPLE_RATE * factor, SAMPLE_RATE)[:count]
    return np.pad(changed, (0, count - len(changed)))


def add_noise(samples: np.ndarray, snr_db: float, rng: np.random.Generator) -> np.ndarray:
    """Add white noise that is `snr_db` decibels below the clip's mean power."""
    level = float(np.sqrt(np.mean(np.square(samples)))) * 10 ** (-float(snr_db) / 20)
    return samples + level * rng.standard_normal(len(samples), dtype=np.float32)
