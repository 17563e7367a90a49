import os

import numpy as np
import pytest
from audio_leaks import encode
from recordings import record

from eartune.audio.decode import AUDIO_SUFFIXES, count_samples, load_audio
from eartune.core.records import AudioRef


def likeness(ours, theirs):
    """At the best lag, because some containers do not record their codec's delay."""
    overlaps = np.correlate(ours[:24_000], theirs[2000:22_000])
    return overlaps.max() / np.square(theirs[2000:22_000]).sum()


@pytest.mark.parametrize("suffix", ["mov", "mkv", "mp4", "m4v", "3gp", "avi", "wmv", "flv", "ts", "m2ts", "mpg", "ogv"])
def test_the_sound_of_a_video_is_read(tmp_path, speech, suffix):
    path = record(tmp_path / f"a.{suffix}", speech, picture_seconds=0 if suffix in ("mpg", "ogv") else 5)
    samples = load_audio(AudioRef(str(path)))
    assert path.suffix in AUDIO_SUFFIXES
    assert len(samples) == pytest.approx(48_000, abs=1600)
    assert likeness(samples, speech) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "m4a"])
def test_a_name_that_is_not_utf8(tmp_path, speech, suffix):
    plain = encode(tmp_path / f"a.{suffix}", speech)
    expected = load_audio(AudioRef(str(plain)))
    clip = AudioRef(str(plain.rename(tmp_path / os.fsdecode(b"caf\xe9." + suffix.encode()))))
    assert count_samples(clip) == len(expected)
    assert np.array_equal(load_audio(clip), expected)
