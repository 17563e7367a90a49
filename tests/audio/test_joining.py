import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eartune.audio.joining import end_to_end, join_in_turn, mix
from eartune.audio.non_speech import non_speech
from eartune.audio.phrases import span_of_sound
from eartune.core.records import SAMPLE_RATE

LONGEST = 5 * SAMPLE_RATE
lengths = st.lists(st.integers(1, SAMPLE_RATE) | st.integers(1, 2 * LONGEST) | st.just(LONGEST), max_size=25)


def whole_clips(window):
    return window.clips[:-1] if window.cut_off else window.clips


@given(lengths, st.integers(0, 999), st.integers(1, 8))
def test_each_clip_is_whole_in_one_window_and_overlaps_none(lengths, seed, most):
    windows = list(join_in_turn(lengths, LONGEST, np.random.default_rng(seed), lambda clips: len(clips) <= most))
    assert [clip for window in windows for clip in whole_clips(window)] == list(range(len(lengths)))
    for window in windows:
        assert whole_clips(window) and len(window.starts) == len(window.clips) <= most
        assert window.samples <= LONGEST or [window.samples] == [lengths[clip] for clip in window.clips]
        waves = (np.full(lengths[clip], clip + 1, np.float32) for clip in window.clips)
        heard = np.bincount(mix(waves, window.starts, window.samples).astype(int), minlength=len(lengths) + 1)[1:]
        assert all(heard[clip] == lengths[clip] for clip in whole_clips(window))
        if window.cut_off:
            assert window.samples == LONGEST and 0 < heard[window.clips[-1]] < lengths[window.clips[-1]]


def test_windows_have_many_lengths_and_some_are_cut_off():
    windows = list(join_in_turn([SAMPLE_RATE // 2] * 1000, LONGEST, np.random.default_rng(0)))
    assert len({len(window.clips) for window in windows}) > 4
    assert {window.cut_off for window in windows} == {False, True}


def test_clips_end_to_end_have_a_pause_between_and_none_around():
    joined = end_to_end([np.ones(2, np.float32), np.ones(1, np.float32)], 2 / SAMPLE_RATE)
    assert joined.tolist() == [1, 1, 0, 0, 1]


@pytest.mark.parametrize("count", [2, 161, SAMPLE_RATE])
def test_non_speech_has_its_length_and_follows_its_seed(count):
    sounds = [non_speech(count, np.random.default_rng(seed)) for seed in range(24)]
    assert all(len(each) == count and each.dtype == np.float32 and abs(each).max() <= 1 for each in sounds)
    assert np.array_equal(sounds[5], non_speech(count, np.random.default_rng(5)))
    assert {bool(each.any()) for each in sounds} == {False, True}


def test_the_span_of_sound_leaves_out_silence_and_clicks():
    rng = np.random.default_rng(0)
    wave = rng.normal(0, 1e-4, 3 * SAMPLE_RATE).astype(np.float32)
    wave[SAMPLE_RATE : 2 * SAMPLE_RATE] += rng.normal(0, 0.1, SAMPLE_RATE)
    wave[800:900] = 0.3
    start, end = span_of_sound(wave)
    assert 0.8 < start <= 1 and 2 <= end < 2.2
    assert span_of_sound(np.zeros(8000, np.float32)) == (0, 0.5)
    assert span_of_sound(np.ones(16, np.float32)) == (0, 0.001)
