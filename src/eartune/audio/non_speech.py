"""Sound in which nobody speaks, made from a seed."""

import numpy as np

from eartune.core.records import SAMPLE_RATE

_LEVEL_DB = (-65, -15)


def non_speech(count: int, rng: np.random.Generator) -> np.ndarray:
    """Digital silence, noise, hum, tones or knocks, at any level."""
    seconds = np.arange(count) / SAMPLE_RATE
    noise = coloured_noise(count, rng.uniform(0, 1), rng)
    match rng.integers(6):
        case 0:
            return np.zeros(count, np.float32)
        case 1:
            sound = _tone(seconds, float(rng.choice([50, 60, 100, 120]))) + 0.1 * noise
        case 2:
            beat = (seconds / rng.uniform(0.2, 1.2)).astype(int)
            notes = 110 * 2 ** (rng.integers(40, size=(3, beat[-1] + 1)) / 12)
            sound = sum(_tone(seconds, line[beat]) for line in notes[: rng.integers(1, 4)]) + 0.01 * noise
        case 3:
            sound = noise * (0.02 + np.exp(-40 * (seconds % rng.uniform(0.15, 2))))
        case _:
            sound = noise * (1 + rng.uniform(0, 0.8) * np.sin(rng.uniform(0.3, 4) * seconds))
    return np.clip(sound * 10 ** (rng.uniform(*_LEVEL_DB) / 20) / sound.std(), -1, 1).astype(np.float32)


def coloured_noise(count: int, slope: float, rng: np.random.Generator) -> np.ndarray:
    """Of unit power. A slope of 0 is white, 0.5 pink and 1 brown."""
    size = 1 << count.bit_length()
    pitches = np.maximum(np.fft.rfftfreq(size, 1 / SAMPLE_RATE), 40)
    noise = np.fft.irfft(np.fft.rfft(rng.normal(size=size)) / pitches**slope, size)
    return noise[:count] / noise.std()


def _tone(seconds: np.ndarray, pitch: float | np.ndarray) -> np.ndarray:
    return np.sum([np.sin(2 * np.pi * overtone * pitch * seconds) / overtone**2 for overtone in (1, 2, 3)], axis=0)
