import numpy as np
import pytest

from eartune.audio.perturb import add_noise, change_speed


@pytest.mark.parametrize("factor", [0.9, 1.0, 1.1])
def test_speed_changes_length_and_pitch(factor):
    changed = change_speed(np.sin(2 * np.pi * 400 * np.arange(16_000) / 16_000, dtype=np.float32), factor)
    assert (len(changed), changed.dtype) == (round(16_000 / factor), np.float32)
    assert np.abs(np.fft.rfft(changed)).argmax() * 16_000 / len(changed) == pytest.approx(400 * factor, abs=1)


def test_noise_has_the_asked_level(speech):
    noisy = add_noise(speech, 15, np.random.default_rng(0))
    assert noisy.dtype == np.float32
    assert 10 * np.log10(np.mean(speech**2) / np.mean((noisy - speech) ** 2)) == pytest.approx(15, abs=0.1)
