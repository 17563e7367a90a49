import numpy as np
import pytest

from eartune.audio.perturb import add_noise, change_speed, reverberate, telephone
from eartune.core.records import SAMPLE_RATE


@pytest.mark.parametrize("factor", [0.9, 1.0, 1.1])
def test_speed_changes_length_and_pitch(factor):
    changed = change_speed(np.sin(2 * np.pi * 400 * np.arange(16_000) / 16_000, dtype=np.float32), factor)
    assert (len(changed), changed.dtype) == (round(16_000 / factor), np.float32)
    assert np.abs(np.fft.rfft(changed)).argmax() * 16_000 / len(changed) == pytest.approx(400 * factor, abs=1)


def test_noise_has_the_asked_level(speech):
    noisy = add_noise(speech, 15, np.random.default_rng(0))
    assert noisy.dtype == np.float32
    assert 10 * np.log10(np.mean(speech**2) / np.mean((noisy - speech) ** 2)) == pytest.approx(15, abs=0.1)


@pytest.mark.parametrize(("pitch", "passes"), [(100, False), (1000, True), (3000, True), (5000, False)])
def test_the_telephone_band(pitch, passes):
    tone = (0.5 * np.sin(2 * np.pi * pitch * np.arange(SAMPLE_RATE) / SAMPLE_RATE)).astype(np.float32)
    assert telephone(tone).std() / tone.std() == pytest.approx(float(passes), abs=0.03)


def test_echoes_have_the_level_and_the_decay_asked_for():
    click = np.eye(1, SAMPLE_RATE, dtype=np.float32)[0]
    heard = reverberate(click, 0.5, 10, np.random.default_rng(0))
    assert (heard[0], np.square(heard[1:]).sum()) == pytest.approx((1, 0.1), rel=0.05)
    assert 20 * np.log10(heard[1:801].std() / heard[4001:4801].std()) == pytest.approx(30, abs=2)
