"""Seeded changes to a training clip. Those that act on the wave suit every encoder."""

import numpy as np
import torch
from torch import Tensor

from eartune.audio.perturb import add_noise, change_speed
from eartune.data.blend import seeded
from eartune.recipe.resolved import ResolvedConnector
from eartune.recipe.schema import Augment

_NOISY_SHARE, _SNR_DB = 0.5, (10, 30)
_FFT_SIZE, _HOP = 400, 160
_MASKS, _WIDEST_BAND, _LONGEST_GAP, _MOST_FRAMES_IN_GAP = 2, 0.12, 0.05, 20


def augment(samples: np.ndarray, speed: float, settings: Augment, rng: np.random.Generator) -> Tensor:
    samples = change_speed(samples, speed)
    if settings.noise and rng.random() < _NOISY_SHARE:
        samples = add_noise(samples, rng.uniform(*_SNR_DB), rng)
    wave = torch.from_numpy(samples).float()
    return _mask_spectrum(wave, rng) if settings.specaugment and len(wave) > _FFT_SIZE else wave


def augment_features(frames: Tensor, settings: ResolvedConnector, seed: int) -> Tensor:
    """Vary the encoder's output, which costs no encoding. Shifting it changes which frames share a token."""
    if settings.jitter:
        shift = seed % (2 * settings.jitter + 1) - settings.jitter
        frames = frames[torch.arange(shift, shift + len(frames), device=frames.device).clamp(0, len(frames) - 1)]
    if settings.dropout:
        noise = torch.rand(
            frames.shape, generator=torch.Generator(frames.device).manual_seed(seed), device=frames.device
        )
        frames = frames * noise.ge_(settings.dropout).div_(1 - settings.dropout).to(frames.dtype)
    return frames


def feature_seeds(seed: int, epoch: int, example: int, clips: int) -> list[int]:
    """A row's noise is the same in whichever pack, and on whichever device, the row is."""
    return seeded(seed, 5, epoch, example).integers(1 << 62, size=clips).tolist()


def _mask_spectrum(wave: Tensor, rng: np.random.Generator) -> Tensor:
    """SpecAugment: silence a few bands of frequency and a few spans of time."""
    window = torch.hann_window(_FFT_SIZE)
    spectrum = torch.stft(wave, _FFT_SIZE, _HOP, window=window, return_complex=True)
    bins, frames = spectrum.shape
    for _ in range(_MASKS):
        # Bands are drawn on a scale that is wider at the top, as the mel scale is.
        low = rng.uniform(0, 1 - _WIDEST_BAND)
        spectrum[int(bins * low**2) : int(bins * (low + rng.uniform(0, _WIDEST_BAND)) ** 2)] = 0
        start = rng.integers(frames)
        spectrum[:, start : start + int(rng.uniform(0, min(_MOST_FRAMES_IN_GAP, _LONGEST_GAP * frames)))] = 0
    return torch.istft(spectrum, _FFT_SIZE, _HOP, window=window, length=len(wave))
