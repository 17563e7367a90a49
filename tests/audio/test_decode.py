import shutil
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
import soundfile
import soxr
from audio_leaks import encode
from hypothesis import given
from hypothesis import strategies as st

from eartune.audio import caches, files
from eartune.audio.decode import count_samples, cut, load_audio, write_audio
from eartune.core.errors import EartuneError
from eartune.core.records import AudioRef


def similarity(ours, theirs):
    length = min(len(ours), len(theirs))
    return np.corrcoef(ours[:length], theirs[:length])[0, 1]


@pytest.mark.parametrize("rate", [8000, 44_100, 48_000])
def test_stereo_with_speech_on_one_channel(tmp_path, speech, rate):
    right = soxr.resample(speech, 16_000, rate)
    soundfile.write(path := str(tmp_path / "a.wav"), np.stack([0 * right, right], axis=1), rate)
    mixed = load_audio(AudioRef(path))
    assert (mixed.shape, mixed.dtype) == ((48_000,), np.float32)
    assert similarity(mixed, speech) > 0.9
    assert not load_audio(AudioRef(path, channel=0)).any()
    assert np.allclose(load_audio(AudioRef(path, channel=1)), 2 * mixed, atol=1e-5)
    with pytest.raises(EartuneError, match="no channel 2"):
        load_audio(AudioRef(path, channel=2))


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "opus", "m4a", "webm"])
def test_every_format_has_the_same_speech_and_length(tmp_path, speech, suffix):
    clip = AudioRef(str(encode(tmp_path / f"a.{suffix}", speech, 48_000, 64_000)))
    samples = load_audio(clip)
    assert abs(len(samples) - 48_000) <= 800
    assert count_samples(clip) == len(samples)
    assert similarity(samples, speech) > 0.9
    misnamed = shutil.copy(clip.path, tmp_path / "b.RAW")
    assert np.allclose(load_audio(AudioRef(str(misnamed))), samples, atol=0.01)


@pytest.mark.parametrize(("name", "container"), [("a.wav", "WAV"), ("a.sph", "NIST")])
def test_telephone_formats(tmp_path, speech, name, container):
    soundfile.write(tmp_path / name, soxr.resample(speech, 16_000, 8000), 8000, "ULAW", format=container)
    assert similarity(load_audio(AudioRef(str(tmp_path / name))), speech) > 0.9


def test_an_mp3_whose_header_has_no_length_loses_nothing(tmp_path, speech):
    parts = [
        encode(tmp_path / f"{rate}.mp3", speech, bit_rate=rate, write_xing="0", id3v2_version="0")
        for rate in (128_000, 16_000)
    ]
    (joined := tmp_path / "joined.mp3").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert count_samples(AudioRef(str(joined))) == len(load_audio(AudioRef(str(joined)))) >= 96_000


def test_opus_with_uneven_timestamps(tmp_path, speech):
    path, part = str(tmp_path / "joined.opus"), str(encode(tmp_path / "part.opus", speech))
    with av.open(path, "w") as joined, av.open(part) as first, av.open(part) as second:
        stream, time = joined.add_stream_from_template(first.streams.audio[0]), 0
        for packet in [*first.demux(), *second.demux()]:
            if packet.size:
                packet.pts = packet.dts = time
                packet.stream, time = stream, time + packet.duration
                joined.mux(packet)
    with pytest.raises(soundfile.SoundFileError):
        soundfile.read(path)
    samples = load_audio(AudioRef(path))
    assert len(samples) == count_samples(AudioRef(path)) == pytest.approx(96_000, abs=800)
    assert similarity(samples, speech) > 0.9


def test_slices_are_exact_clamped_or_refused(tmp_path, speech):
    write_audio(path := str(tmp_path / "a.flac"), speech)
    assert np.array_equal(load_audio(AudioRef(path, 1, 1)), speech[16_000:32_000])
    assert np.array_equal(load_audio(AudioRef(path, 2, 1.005)), speech[32_000:])
    for offset, duration, cause in [
        (2, 5, "runs past"),
        (5, 1, "outside"),
        (1000, 1000, "milliseconds"),
        (1, 0, "no audio"),
    ]:
        for measure in (load_audio, count_samples):
            with pytest.raises(EartuneError, match=cause):
                measure(AudioRef(path, offset, duration))


@pytest.fixture(scope="module")
def at_odd_rates(tmp_path_factory, speech):
    folder = tmp_path_factory.mktemp("rates")
    clips = [AudioRef(str(encode(folder / f"{rate}.wav", speech[:20_001], rate))) for rate in (8000, 11_025, 44_100)]
    return [(clip, load_audio(clip)) for clip in clips]


@given(st.integers(0, 2), st.integers(0, 19_990), st.integers(1, 21_000))
def test_a_resampled_slice_is_that_part_of_the_whole(at_odd_rates, which, start, length):
    whole, samples = at_odd_rates[which]
    part = cut(whole, start, min(start + length, 21_000))
    expected = samples[start : start + length]
    assert count_samples(part) == len(expected)
    assert np.allclose(load_audio(part), expected, atol=1e-4)


def test_a_long_compressed_file_is_decoded_once_and_the_cache_is_bounded(tmp_path, speech, monkeypatch):
    monkeypatch.setenv("EARTUNE_CACHE", str(tmp_path))
    monkeypatch.setattr(files, "_MOST_SECONDS_IN_MEMORY", 1)
    monkeypatch.setattr(caches, "_DECODED_SHARE_OF_DISK", 0)
    whole = AudioRef(str(encode(tmp_path / "a.mp3", speech)))
    with ThreadPoolExecutor(3) as pool:
        parts = list(pool.map(load_audio, [whole._replace(offset=second, duration=1) for second in range(3)]))
    assert np.array_equal(np.concatenate(parts), load_audio(whole)[:48_000])
    [first] = (tmp_path / "decoded").glob("*.flac")
    encode(tmp_path / "a.mp3", speech[:32_000])
    assert count_samples(whole) == soundfile.info(whole.path).frames < 33_000
    [second] = (tmp_path / "decoded").glob("*.flac")
    assert second != first


def test_damaged_files_are_named(tmp_path, speech):
    flac = encode(tmp_path / "whole.flac", speech).read_bytes()
    playlist = b"ffconcat version 1.0\nfile whole.flac\n"
    for name, content in {"cut.flac": flac[: len(flac) // 2], "text.wav": b"hello", "list.m4a": playlist}.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(EartuneError, match=f"{name}.*(damaged|ends before)"):
            load_audio(AudioRef(str(tmp_path / name)))


def test_loud_samples_are_clipped_when_written(tmp_path):
    write_audio(tmp_path / "a.wav", np.array([1.5, -1.5], np.float32))
    assert load_audio(AudioRef(str(tmp_path / "a.wav"))) == pytest.approx([1, -1], abs=1e-3)
