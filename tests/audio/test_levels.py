import numpy as np
import pytest
import soundfile
import soxr
from recordings import record

import eartune
from eartune.audio import decode, files
from eartune.audio.decode import cut, load_audio
from eartune.audio.files import decode_upload
from eartune.core.errors import EartuneError
from eartune.core.files import read_json_lines, write_json_lines
from eartune.core.parallel import prefetch
from eartune.core.records import AudioRef
from eartune.data.formats.embedded import stored_path


@pytest.fixture
def written(tmp_path):
    def write(*channels, rate=16_000, subtype="FLOAT"):
        soundfile.write(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.wav", np.stack(channels, 1), rate, subtype)
        return AudioRef(str(path))

    return write


def as_upload(clip, tmp_path):
    decode_upload(tmp_path / clip.path, tmp_path / "upload.wav", 60)
    return load_audio(AudioRef(str(tmp_path / "upload.wav")))


def test_whisper_hears_the_same_in_cancelling_channels_and_unscaled_floats(published, shared, tmp_path):
    folder = shared / "inputs/stereo"
    samples = load_audio(AudioRef(str(folder / "inphase.flac")))
    soundfile.write(unscaled := tmp_path / "unscaled.wav", samples * 32_768, 16_000, "FLOAT")
    clips = [folder / "inphase.flac", folder / "anti.flac", folder / "anti_near.flac", unscaled]
    write_json_lines(rows := tmp_path / "rows.json", [{"audio_filepath": clip, "text": "a"} for clip in clips])
    eartune.eval(model=published["whisper"], data=rows, out=tmp_path / "out.jsonl", language="en")
    first, *others = [row["pred_text"] for row in read_json_lines(tmp_path / "out.jsonl")]
    assert "one desperate attempt to escape" in first
    assert others == [first] * 3


@pytest.mark.parametrize("gains", [(1, -1), (-0.6, 1), (1, 0, -0.9, 0), (1, -1, 1, -1, 1, -1)])
def test_the_loudest_channel_stands_in_for_a_mix_that_cancels(written, speech, tmp_path, gains):
    clip = written(*(gain * speech for gain in gains))
    assert np.array_equal(load_audio(clip), speech)
    assert np.array_equal(as_upload(clip, tmp_path), speech)
    assert np.array_equal(load_audio(clip._replace(channel=1)), gains[1] * speech)


def test_nothing_is_lost_when_only_part_of_a_file_cancels(written, speech):
    clip = written(np.tile(speech, 2), np.concatenate([speech, -speech]), subtype="PCM_16")
    assert np.array_equal(load_audio(clip), np.tile(speech, 2))


def test_ordinary_stereo_is_averaged(written, speech, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.01, (8, len(speech))).astype(np.float32)
    offsets = (speech + 0.3, speech - 0.3)
    for channels in [(speech, speech[::-1]), (speech, np.roll(speech, 5)), (speech, 0 * speech), offsets, noise]:
        for samples in (load_audio(clip := written(*channels)), as_upload(clip, tmp_path)):
            assert np.allclose(samples, np.mean(channels, axis=0), rtol=0, atol=1e-7)


@pytest.mark.parametrize("bits", [16, 24, 32])
def test_floats_at_an_integers_scale(written, speech, tmp_path, bits):
    unscaled = speech * 2.0 ** (bits - 1)
    for clip in (written(unscaled), written(unscaled, -unscaled, subtype="DOUBLE")):
        assert np.array_equal(load_audio(clip), speech)
        assert np.array_equal(as_upload(clip, tmp_path), speech)
    embedded = stored_path({"array": unscaled.astype(int).tolist(), "sampling_rate": 16_000})
    assert np.array_equal(load_audio(AudioRef(embedded)), speech)


def test_overshoot_and_clicks_turn_nothing_down(written, speech):
    clicked = speech.copy()
    clicked[1000:1010] = 20_000
    for samples in (speech * (1.9 / abs(speech).max()), clicked):
        assert np.array_equal(load_audio(written(samples)), samples)


def test_an_overloaded_float_recording_stays_audible(written, speech):
    assert 0.5 < abs(load_audio(written(speech * (30 / abs(speech).max())))).max() <= 1


@pytest.mark.parametrize(("wild", "message"), [(np.nan, "NaN"), (np.inf, "infinite"), (1e30, "far outside")])
def test_samples_that_no_scale_explains(written, speech, tmp_path, monkeypatch, wild, message):
    monkeypatch.setattr(files, "_MOST_SECONDS_IN_MEMORY", 1)
    samples = np.concatenate([speech, np.full(2000, wild, np.float32)])
    clip = written(samples, samples)
    with pytest.raises(EartuneError, match=message):
        load_audio(clip)
    with pytest.raises(EartuneError, match=message):
        files.open_decoded(tmp_path / clip.path)


@pytest.mark.parametrize("rate", [16_000, 44_100])
def test_slices_follow_the_whole_file_which_is_measured_once(written, speech, monkeypatch, rate):
    # By itself, the first second is at unit scale and in phase.
    hum = np.sin(np.arange(16_000, dtype=np.float32))
    left, right = (soxr.resample(np.concatenate([hum, sign * 32_768 * speech]), 16_000, rate) for sign in (1, -1))
    whole, scans, real = written(left, right, rate=rate), [], decode.measure
    monkeypatch.setattr(decode, "measure", lambda *given: scans.append(1) or real(*given))
    parts = list(prefetch(load_audio, [cut(whole, start, start + 4000) for start in range(0, 64_000, 4000)]))
    assert len(scans) == 1
    assert np.allclose(np.concatenate(parts), load_audio(whole), rtol=0, atol=1e-6)
    assert abs(parts[0]).max() < 1e-4


def test_a_long_compressed_file_is_scaled_before_it_is_cached(speech, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_MOST_SECONDS_IN_MEMORY", 1)
    plain = record(tmp_path / "plain.mkv", speech, "pcm_f32le")
    unscaled = record(tmp_path / "unscaled.mkv", np.stack([speech, -speech], 1) * 32_768, "pcm_f32le")
    assert np.allclose(load_audio(AudioRef(str(unscaled))), load_audio(AudioRef(str(plain))), rtol=0, atol=1e-4)
