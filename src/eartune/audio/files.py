"""Opens any audio file as one that can seek to an exact sample."""

import io
import math
import os
import shutil
import threading
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
import soundfile
import soxr

from eartune.core.errors import EartuneError
from eartune.core.files import atomic, cache_folder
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
NOT_FINITE = "the audio holds NaN or infinite samples. Export it again."
_NO_AUDIO = "the file has a header but no audio. Record or export it again."

# Playlists are left out, because they would make FFmpeg open other files and addresses.
_CONTAINERS = "mp3,mov,matroska,ogg,flac,wav,aac,nistsphere,amr,asf,aiff,au,caf,w64,ac3,avi,flv,mpeg,mpegts"
_UNKNOWN_LENGTH = 1 << 62
_FRAMES_IN_BLOCK = 1 << 16
_MOST_SECONDS_IN_MEMORY = 60
# A header that claims 1 Hz would turn one block into hours.
_LOWEST_RATE = 1000
_MOST_UPLOADED_CHANNELS, _SHORTEST_UPLOAD_SECONDS = 8, 0.1
# Far louder samples overflow in a model, and the NaNs would stay in a cache that later requests share.
_LOUDEST_UPLOAD = 1 << 16
# Their length is a guess from the first frames' bit rate.
_GUESSED_LENGTH = ("mp3", "aac")
# A shuffled corpus needs all of its long recordings at once, so the cache gives way only to a filling disk.
_DECODED_SHARE_OF_DISK = 0.5
# Two threads that want one long file would otherwise both decode it, to the same scratch name.
_DECODING = threading.Lock()


class TooLongError(EartuneError):
    """An upload that lasts longer than is allowed."""


def open_audio(path: str) -> soundfile.SoundFile:
    """An open file whose `frames` can be trusted."""
    file = Path(path)
    if not file.is_file():
        raise EartuneError("there is no such audio file. A relative path starts at the manifest's folder.", path)
    if not file.stat().st_size:
        raise EartuneError("the audio file is empty (0 bytes). Copy or export it again.", path)
    if file.suffix.lower() not in FFMPEG_SUFFIXES:
        try:
            sound = _open(file)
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
    key = fingerprint(os.fsencode(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    cached = cache_folder() / "decoded" / f"{key}.flac"
    if not cached.exists():
        blocks, head, frames = _decode(file), [], 0
        for block in blocks:
            head.append(block)
            frames += len(block)
            if frames > _MOST_SECONDS_IN_MEMORY * SAMPLE_RATE:
                break
        else:
            if not frames:
                raise EartuneError(_NO_AUDIO, file)
            buffer = io.BytesIO()
            _store(buffer, iter(head), "WAV", "FLOAT")
            buffer.seek(0)
            return soundfile.SoundFile(buffer)
        with _DECODING:
            if not cached.exists():
                _prune(cached.parent)
                with atomic(cached) as scratch:
                    _store(scratch, (block.clip(-1, 1) for block in chain(head, blocks)), "FLAC", "PCM_16")
    os.utime(cached)
    return _open(cached)


def decode_upload(file: Path, target: Path, most_seconds: float) -> float:
    """Write a stranger's file to `target` as plain mono audio, and return its seconds. No copy goes in the cache."""
    seconds = 0.0

    def mixed() -> Iterator[np.ndarray]:
        nonlocal seconds
        for block in _decode(file, most_seconds):
            if block.shape[1] > _MOST_UPLOADED_CHANNELS:
                raise EartuneError(f"the audio has over {_MOST_UPLOADED_CHANNELS} channels. Mix it down.", file)
            if not np.isfinite(block).all():
                raise EartuneError(NOT_FINITE, file)
            if abs(block).max(initial=0) > _LOUDEST_UPLOAD:
                raise EartuneError("the samples are far outside -1 to 1. Export the audio again.", file)
            seconds += len(block) / SAMPLE_RATE
            yield block.mean(axis=1, keepdims=True)
        if seconds < _SHORTEST_UPLOAD_SECONDS:
            raise EartuneError(f"the audio lasts under {_SHORTEST_UPLOAD_SECONDS} s." if seconds else _NO_AUDIO, file)

    _store(target, mixed(), "WAV", "FLOAT")
    return seconds


def _open(file: Path) -> soundfile.SoundFile:
    # soundfile refuses a name that is not UTF-8, unless it comes as bytes. Windows takes text.
    return soundfile.SoundFile(file if os.name == "nt" else os.fsencode(file))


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


def _store(target: Path | IO[bytes], blocks: Iterator[np.ndarray], container: str, encoding: str) -> None:
    first = next(blocks)
    try:
        with soundfile.SoundFile(target, "w", SAMPLE_RATE, first.shape[1], encoding, format=container) as out:
            for block in chain([first], blocks):
                out.write(block)
    except soundfile.SoundFileError as error:
        raise EartuneError(f"decoded audio cannot be kept ({error}). Free disk space, or set EARTUNE_CACHE.") from None


def _prune(folder: Path) -> None:
    """Remove the least recently used files that are over the budget."""
    folder.mkdir(parents=True, exist_ok=True)
    files = sorted(((file.stat(), file) for file in folder.glob("*.flac")), key=lambda found: -found[0].st_mtime)
    room = _DECODED_SHARE_OF_DISK * (shutil.disk_usage(folder).free + sum(status.st_size for status, _ in files))
    for status, file in files:
        room -= status.st_size
        if room < 0:
            file.unlink(missing_ok=True)
