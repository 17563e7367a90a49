"""Changes to audio that leave its words as they are: speed, noise, a room and a telephone line."""

import numpy as np
import soxr

from eartune.core.records import SAMPLE_RATE

_TELEPHONE_RATE = 8000
_MU = 255
_BAND_DB = 4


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


def reverberate(samples: np.ndarray, seconds: float, direct_db: float, rng: np.random.Generator) -> np.ndarray:
    """Add echoes that fade by 60 dB in `seconds`, and in all are `direct_db` weaker than the direct sound."""
    count = round(seconds * SAMPLE_RATE)
    response = rng.standard_normal(count) * 10 ** (-3 * np.arange(count) / count)
    response *= 10 ** (-direct_db / 20) / np.linalg.norm(response)
    response[0] = 1
    size = 1 << (len(samples) + count).bit_length()
    heard = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size), size)
    return heard[: len(samples) + count // 2].astype(np.float32)


def equalize(samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Raise and lower broad bands by a few decibels, as another microphone would."""
    size, bands = 1 << len(samples).bit_length(), np.geomspace(60, SAMPLE_RATE / 2, 10)
    decibels = np.interp(np.fft.rfftfreq(size, 1 / SAMPLE_RATE), bands, rng.normal(0, _BAND_DB, len(bands)))
    return np.fft.irfft(np.fft.rfft(samples, size) * 10 ** (decibels / 20), size)[: len(samples)].astype(np.float32)


def telephone(samples: np.ndarray) -> np.ndarray:
    """Keep 300 to 3,400 Hz, at 8 kHz in 8-bit mu-law. Samples beyond full scale are clipped."""
    narrow = soxr.resample(samples, SAMPLE_RATE, _TELEPHONE_RATE)
    size = 1 << len(narrow).bit_length()
    band = np.interp(np.fft.rfftfreq(size, 1 / _TELEPHONE_RATE), [200, 300, 3400, 3700], [0, 1, 1, 0])
    narrow = np.clip(np.fft.irfft(np.fft.rfft(narrow, size) * band, size)[: len(narrow)], -1, 1)
    levels = np.round(127 * np.log1p(_MU * np.abs(narrow)) / np.log1p(_MU)) / 127
    narrow = np.sign(narrow) * np.expm1(levels * np.log1p(_MU)) / _MU
    return soxr.resample(narrow.astype(np.float32), _TELEPHONE_RATE, SAMPLE_RATE)
