import os
from functools import partial

import av
import numpy as np
import pytest
import soundfile
from audio_leaks import encode
from recordings import record

import eartune
from eartune.audio.decode import AUDIO_SUFFIXES, count_samples, load_audio
from eartune.audio.files import decode_upload
from eartune.core.errors import EartuneError
from eartune.core.files import write_json_lines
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


def test_tags_that_are_not_utf8(tmp_path, speech):
    with av.open(str(path := tmp_path / "a.mka"), "w") as container:
        container.metadata["title"] = "cafX"
        stream = container.add_stream("flac", rate=16_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(speech[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = 16_000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    path.write_bytes(path.read_bytes().replace(b"cafX", b"caf\xe9"))
    assert np.array_equal(load_audio(AudioRef(str(path))), speech)


def test_a_cut_wav_is_a_bad_row(tmp_path, speech):
    soundfile.write(path := tmp_path / "a.wav", np.tile(speech, 20), 16_000)
    write_json_lines(rows := tmp_path / "rows.json", [{"audio_filepath": "a.wav", "text": "yes"}])
    assert eartune.data_check(rows)["seconds"] == 60
    os.truncate(path, path.stat().st_size // 4)
    [problem] = eartune.data_check(rows)["problems"]
    assert "a.wav: the audio ends before its header says" in problem["message"]


def sound_file(container, subtype="PCM_16", **options):
    return lambda path, speech: soundfile.write(path, speech, 16_000, subtype, format=container, **options)


STATING_A_LENGTH = {
    **{f"a.{name}": sound_file(name) for name in ("WAV", "WAVEX", "RF64", "W64", "AIFF", "AU", "NIST", "CAF")},
    "big_endian.wav": sound_file("WAV", endian="BIG"),
    "float.wav": sound_file("WAV", "FLOAT"),
    "adpcm.wav": sound_file("WAV", "IMA_ADPCM"),
    "ulaw.sph": sound_file("NIST", "ULAW"),
    "lame.mp3": sound_file("MP3", "MPEG_LAYER_III"),
    **{f"a.{suffix}": record for suffix in ("mp3", "mkv", "webm", "avi", "flv", "wma")},
    **{f"a.{suffix}": partial(record, movflags="faststart") for suffix in ("m4a", "mov")},
}


@pytest.mark.parametrize("name", STATING_A_LENGTH)
def test_a_cut_file_is_damaged_from_disk_and_as_an_upload(tmp_path, speech, name):
    STATING_A_LENGTH[name](path := tmp_path / name, speech)
    assert count_samples(AudioRef(str(path))) == pytest.approx(48_000, abs=1600)
    assert decode_upload(path, tmp_path / "out.wav", 60) == pytest.approx(3, abs=0.1)
    os.truncate(path, path.stat().st_size * 3 // 4)
    with pytest.raises(EartuneError, match="ends before"):
        load_audio(AudioRef(str(path)))
    with pytest.raises(EartuneError, match=r"ends before|damaged"):
        decode_upload(path, tmp_path / "out.wav", 60)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF, 2 * 10**9, 96_044])
def test_a_wav_with_a_placeholder_for_its_length_is_whole(tmp_path, speech, size):
    soundfile.write(path := tmp_path / "a.wav", speech, 16_000)
    content, stated = path.read_bytes(), size.to_bytes(4, "little")
    path.write_bytes(content[:4] + stated + content[8:40] + stated + content[44:])
    assert np.array_equal(load_audio(AudioRef(str(path))), speech)
    assert decode_upload(path, tmp_path / "out.wav", 60) == 3


@pytest.mark.parametrize("suffix", ["wav", "w64", "au", "caf", "mp3", "webm", "flv", "wma", "avi", "mp4"])
def test_what_was_written_to_a_pipe_is_whole(tmp_path, speech, suffix):
    codec = {"wav": "pcm_s16le", "w64": "pcm_s16le", "au": "pcm_s16be", "caf": "pcm_s16be"}.get(suffix)
    options = {"movflags": "frag_keyframe+empty_moov"} if suffix == "mp4" else {}
    path = record(tmp_path / f"a.{suffix}", speech, codec, streamed=True, **options)
    assert len(load_audio(AudioRef(str(path)))) == pytest.approx(48_000, abs=1600)
