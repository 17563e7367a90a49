"""Opens any audio file as one that can seek to an exact sample."""

import errno
import io
import math
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import soundfile
import soxr

from eartune.audio.caches import Target, check_if_unpacked, find_decoded, keep_decoded, open_sound
from eartune.audio.headers import is_cut_short
from eartune.audio.levels import Levels, Meter
from eartune.core.errors import EartuneError
from eartune.core.fingerprint import fingerprint
from eartune.core.records import SAMPLE_RATE

# libsndfile reads mp3 too, but stops at the header's guess of the length, which can be short.
FFMPEG_SUFFIXES = frozenset(
    {".mp3", ".mp2", ".mpga", ".m4a", ".m4b", ".aac", ".ac3", ".mka", ".amr", ".wma"}
    | {".mp4", ".m4v", ".mov", ".3gp", ".webm", ".mkv", ".avi", ".wmv", ".flv", ".ogv"}
    | {".mpg", ".mpeg", ".ts", ".mts", ".m2ts"}
)
LIBSNDFILE_SUFFIXES = frozenset(
    {".wav", ".rf64", ".w64", ".flac", ".ogg", ".oga", ".opus", ".sph", ".aif", ".aiff", ".aifc", ".au", ".caf"}
)

# Times in a manifest are rounded, and codecs pad, so they may be this far from the file's own.
SLACK_SECONDS = 0.5

CUT_SHORT = "the audio ends before its header says. Copy or export it again."
_NO_AUDIO = "the file has a header but no audio. Record or export it again."

# Playlists are left out, because they would make FFmpeg open other files and addresses.
_CONTAINERS = "mp3,mov,matroska,ogg,flac,wav,aac,nistsphere,amr,asf,aiff,au,caf,w64,ac3,avi,flv,mpeg,mpegts"
_UNKNOWN_LENGTH = 1 << 62
_FRAMES_IN_BLOCK = 1 << 16
_MOST_SECONDS_IN_MEMORY = 60
# A header that claims 1 Hz would turn one block into hours.
_LOWEST_RATE = 1000
_MOST_UPLOADED_CHANNELS, _SHORTEST_UPLOAD_SECONDS = 8, 0.1
# Their length is a guess from the first frames' bit rate.
_GUESSED_LENGTH = ("mp3", "aac")
_MOST_FLAC_CHANNELS = 8


class TooLongError(EartuneError):
    """An upload that lasts longer than is allowed."""


def open_audio(path: str) -> soundfile.SoundFile:
    """An open file whose `frames` can be trusted."""
    check_if_unpacked(file := Path(path))
    if not file.is_file():
        raise EartuneError("there is no such audio file. A relative path starts at the manifest's folder.", path)
    if not file.stat().st_size:
        raise EartuneError("the audio file is empty (0 bytes). Copy or export it again.", path)
    try:
        if is_cut_short(file):
            raise EartuneError(CUT_SHORT, path)
    except OSError as error:
        raise EartuneError(f"the file cannot be read ({error.strerror}).", path) from None
    if file.suffix.lower() not in FFMPEG_SUFFIXES:
        try:
            sound = open_sound(file)
        except (soundfile.SoundFileError, TypeError):
            return open_decoded(file)
        # A seek in Ogg restarts the codec, so a long file, which is read in slices, is better decoded once.
        most_frames = {"MP3": 0, "OGG": _MOST_SECONDS_IN_MEMORY * sound.samplerate}.get(sound.format, _UNKNOWN_LENGTH)
        if 0 < sound.frames <= most_frames:
            return sound
        sound.close()
    return open_decoded(file)


def open_decoded(file: Path) -> soundfile.SoundFile:
    """Compressed streams have no exact length or position, so they are decoded whole: long ones once, to disk."""
    status = file.stat()
    key = fingerprint(str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    if found := find_decoded(key):
        return found
    head, frames = [], 0
    for block in _decode(file):
        head.append(block)
        if (frames := frames + len(block)) > _MOST_SECONDS_IN_MEMORY * SAMPLE_RATE:
            return keep_decoded(key, lambda target: _store_long(file, target, head[0].shape[1]))
    if not frames:
        raise EartuneError(_NO_AUDIO, file)
    _store(buffer := io.BytesIO(), iter(head), "WAV", "FLOAT")
    buffer.seek(0)
    return open_sound(buffer)


def decode_upload(file: Path, target: Path, most_seconds: float) -> float:
    """Write a stranger's file to `target` as plain mono audio, and return its seconds. No copy goes in the cache."""

    def blocks() -> Iterator[np.ndarray]:
        for block in _decode(file, most_seconds):
            if block.shape[1] > _MOST_UPLOADED_CHANNELS:
                raise EartuneError(f"the audio has over {_MOST_UPLOADED_CHANNELS} channels. Mix it down.", file)
            yield block

    frames = _store_leveled(target, blocks, lambda levels, block: levels.mono(block, file)[:, None], "WAV", "FLOAT")
    if not frames:
        raise EartuneError(_NO_AUDIO, file)
    if is_cut_short(file):
        raise EartuneError(CUT_SHORT, file)
    if frames < _SHORTEST_UPLOAD_SECONDS * SAMPLE_RATE:
        raise EartuneError(f"the audio lasts under {_SHORTEST_UPLOAD_SECONDS} s.", file)
    return frames / SAMPLE_RATE


def _decode(file: Path, most_seconds: float = math.inf) -> Iterator[np.ndarray]:
    """Blocks of frames by channels, at 16 kHz."""
    import av

    try:
        with av.open(f"file:{file}", options={"format_whitelist": _CONTAINERS}) as container:
            if not container.streams.audio:
                raise EartuneError("the file has no audio track.", file)
            stream = container.streams.audio[0]
            stated = float(stream.duration * stream.time_base) if stream.duration and stream.time_base else 0.0
            if stated > most_seconds + SLACK_SECONDS and container.format.name not in _GUESSED_LENGTH:
                raise TooLongError(f"the audio lasts {stated:.0f} s.", file)
            interleaved = av.AudioResampler("flt", frame_size=_FRAMES_IN_BLOCK)
            resampler, seconds = None, 0.0
            for frame in chain(container.decode(stream), [None]):
                for block in interleaved.resample(frame):
                    if block.sample_rate < _LOWEST_RATE:
                        raise EartuneError(f"{block.sample_rate} Hz is too low a rate for speech.", file)
                    if (seconds := seconds + block.samples / block.sample_rate) > most_seconds + SLACK_SECONDS:
                        raise TooLongError(f"the audio lasts over {most_seconds:g} s.", file)
                    samples = block.to_ndarray().reshape(block.samples, -1)
                    resampler = resampler or soxr.ResampleStream(block.sample_rate, SAMPLE_RATE, samples.shape[1])
                    yield resampler.resample_chunk(samples)
            if container.format.name == "flac" and seconds < stated - SLACK_SECONDS:
                raise EartuneError(CUT_SHORT, file)
            if resampler:
                yield resampler.resample_chunk(samples[:0], last=True)
    except (av.FFmpegError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise EartuneError(f"the file is damaged or is not audio ({cause}). Export it again.", file) from None


def _store_long(file: Path, target: Target, channels: int) -> None:
    """In 16 bits, so floats must be at unit scale first."""

    def scaled(levels: Levels, block: np.ndarray) -> np.ndarray:
        return levels.scaled(block, file).clip(-1, 1)

    _store_leveled(
        target, lambda: _decode(file), scaled, "FLAC" if channels <= _MOST_FLAC_CHANNELS else "W64", "PCM_16"
    )


def _store_leveled(
    target: Target,
    decode: Callable[[], Iterator[np.ndarray]],
    convert: Callable[[Levels, np.ndarray], np.ndarray],
    *form: str,
) -> int:
    """A file's levels are known only at its end, so one that proves unusual is decoded twice."""
    meter = Meter(SAMPLE_RATE)
    as_usual = (convert(Levels(), block) for block in map(meter.add, decode()) if meter.in_range)
    frames, levels = _store(target, as_usual, *form), meter.levels()
    if meter.in_range and levels == Levels():
        return frames
    return _store(target, (convert(levels, block) for block in decode()), *form)


def _store(target: Target, blocks: Iterator[np.ndarray], container: str, encoding: str) -> int:
    """Returns the number of frames."""
    if (first := next(blocks, None)) is None:
        return 0
    if not isinstance(target, Path):
        target.seek(0)
        target.truncate()
    frames = 0
    try:
        with open_sound(target, "w", SAMPLE_RATE, first.shape[1], encoding, format=container) as out:
            for block in chain([first], blocks):
                out.write(block)
                frames += len(block)
        # libsndfile does not report a write that fails as it closes the file.
        if isinstance(target, Path) and frames:
            with open_sound(target) as written:
                if written.seek(frames - 1) + len(written.read()) != frames:
                    raise soundfile.SoundFileError
    # soundfile asserts that all of a block was written.
    except (soundfile.SoundFileError, AssertionError):
        raise OSError(errno.EIO, "no room, or no permission") from None
    return frames
