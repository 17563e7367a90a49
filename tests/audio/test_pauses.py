import numpy as np
import pytest
from audio_leaks import encode
from hypothesis import given, settings
from hypothesis import strategies as st

from eartune.audio.decode import count_samples, load_audio
from eartune.audio.pauses import split_at_pauses
from eartune.core.records import AudioRef


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory, utterances):
    return AudioRef(str(encode(tmp_path_factory.mktemp("long") / "a.wav", np.concatenate(utterances)[: 70 * 16_000])))


@settings(max_examples=20)
@given(st.floats(0, 5), st.floats(1, 64), st.floats(0.9, 40))
def test_pieces_tile_the_clip(long_clip, offset, duration, longest):
    clip = long_clip._replace(offset=offset, duration=duration)
    pieces = split_at_pauses(clip, longest)
    assert np.array_equal(np.concatenate([load_audio(piece) for piece in pieces]), load_audio(clip))
    if count_samples(clip) <= longest * 16_000:
        assert pieces == [clip]
    else:
        assert all(longest * 4000 - 1 <= count_samples(piece) <= longest * 16_000 for piece in pieces)


def test_cuts_in_a_long_mp3_fall_where_it_is_quiet(tmp_path, long_clip):
    clip = AudioRef(str(encode(tmp_path / "a.mp3", load_audio(long_clip))))
    samples, pieces = load_audio(clip), split_at_pauses(clip, 10)
    assert sum(map(count_samples, pieces)) == len(samples)
    assert len(pieces) >= 7
    for piece in pieces[1:]:
        middle = round(piece.offset * 16_000)
        assert samples[middle - 1600 : middle + 1600].std() < samples.std() / 8
