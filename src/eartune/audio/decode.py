"""Clips as mono float32 samples at 16 kHz."""

import math
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

import numpy as np
import soundfile
import soxr

from eartune.audio.files import CUT_SHORT, FFMPEG_SUFFIXES, LIBSNDFILE_SUFFIXES, SLACK_SECONDS, open_audio, open_decoded
from eartune.audio.levels import Levels, measure
from eartune.core.errors import EartuneError
from eartune.core.files import StrPath, atomic
from eartune.core.records import SAMPLE_RATE, AudioRef

AUDIO_SUFFIXES = LIBSNDFILE_SUFFIXES | FFMPEG_SUFFIXES

MOST_HOURS = 24

_BLOCK = 60 * SAMPLE_RATE
_FILTER_REACH = 512
_FLOAT_ENCODINGS = ("FLOAT", "DOUBLE", "VORBIS", "OPUS")
_SCANNED_SECONDS = 10


def load_audio(clip: AudioRef) -> np.ndarray:
    blocks = list(stream_audio(clip))
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)


def stream_audio(clip: AudioRef) -> Iterator[np.ndarray]:
    """The samples of `load_audio`, a minute at a time."""
    with open_audio(clip.path) as sound:
        start, end = _span(sound, clip)
        for first in range(start, end, _BLOCK):
            yield _read(sound, clip, first, min(_BLOCK, end - first))


def count_samples(clip: AudioRef) -> int:
    """Exactly `len(load_audio(clip))`."""
    # Counting a compressed clip decodes it, and it is asked for several times.
    status = Path(clip.path).stat() if Path(clip.path).is_file() else None
    return _count_samples(clip, status and (status.st_size, status.st_ctime_ns))


@lru_cache(maxsize=1 << 14)
def _count_samples(clip: AudioRef, version: tuple[int, int] | None) -> int:
    with open_audio(clip.path) as sound:
        start, end = _span(sound, clip)
    return end - start


def cut(clip: AudioRef, start: int, end: int) -> AudioRef:
    """The part of a clip between two of its samples."""
    first = round(clip.offset * SAMPLE_RATE) + start
    return clip._replace(offset=first / SAMPLE_RATE, duration=(end - start) / SAMPLE_RATE)


def write_audio(path: StrPath, samples: np.ndarray) -> None:
    """Write mono 16 kHz samples in the format that the suffix names."""
    container = Path(path).suffix[1:].upper()
    if container not in ("WAV", "FLAC"):
        raise EartuneError("audio is written as .wav or .flac. Change the suffix.", path)
    with atomic(path) as scratch:
        try:
            soundfile.write(scratch, np.clip(samples, -1, 1), SAMPLE_RATE, "PCM_16", format=container)
        except soundfile.SoundFileError as error:
            raise EartuneError(f"the audio cannot be written ({error}). Check the disk's free space.", path) from None


def unit_hint(declared: float, seconds: float) -> str:
    """The likely fix for a time that is beyond the end of the audio."""
    if declared > 100 * seconds and declared / 1000 <= seconds + SLACK_SECONDS:
        return "It is probably in milliseconds: give seconds."
    return "Correct it, in seconds."


def _span(sound: soundfile.SoundFile, clip: AudioRef) -> tuple[int, int]:
    """The clip's first sample and the one after its last, at 16 kHz."""
    total = max(1, round(sound.frames * SAMPLE_RATE / sound.samplerate))
    seconds = total / SAMPLE_RATE
    if clip.channel is not None and not 0 <= clip.channel < sound.channels:
        raise EartuneError(
            f"there is no channel {clip.channel}: the file has {sound.channels}, counted from 0.", clip.path
        )
    start = round(clip.offset * SAMPLE_RATE)
    if not 0 <= start < total:
        raise EartuneError(
            f"the offset {clip.offset:g} is outside the file's {seconds:.2f} s. {unit_hint(clip.offset, seconds)}",
            clip.path,
        )
    end = total
    if clip.duration is not None:
        if clip.offset + clip.duration > seconds + SLACK_SECONDS:
            raise EartuneError(
                f"the duration {clip.duration:g} from offset {clip.offset:g} runs past the file's {seconds:.2f} s. "
                + unit_hint(clip.duration, seconds),
                clip.path,
            )
        end = min(total, start + round(clip.duration * SAMPLE_RATE))
    if end <= start:
        raise EartuneError(f"the duration {clip.duration:g} holds no audio. Correct it, in seconds.", clip.path)
    if end - start > MOST_HOURS * 3600 * SAMPLE_RATE:
        raise EartuneError(f"a clip may last {MOST_HOURS} hours at most. Give an offset and a duration.", clip.path)
    return start, end


def _read(sound: soundfile.SoundFile, clip: AudioRef, start: int, count: int) -> np.ndarray:
    # A slice equals that part of the whole if it is read from where the sample grids meet, beyond the filter's reach.
    rate = sound.samplerate
    reach = 0 if rate == SAMPLE_RATE else _FILTER_REACH
    period = SAMPLE_RATE // math.gcd(rate, SAMPLE_RATE)
    aligned = max(0, start - reach) // period * period
    first = aligned * rate // SAMPLE_RATE
    frames = min(sound.frames, math.ceil((start + count + reach) * rate / SAMPLE_RATE)) - first
    try:
        if sound.tell() != first:
            sound.seek(first)
        channels = sound.read(frames, "float32", always_2d=True)
        if len(channels) < frames:
            raise EartuneError(CUT_SHORT, clip.path)
        levels = _levels(sound, clip, channels)
    except soundfile.SoundFileError as error:
        if sound.format != "OGG":
            raise EartuneError(f"the audio is damaged ({error}). Copy or export it again.", clip.path) from None
        # libsndfile refuses the slightly uneven timestamps of Opus that was joined, or copied out of a video.
        with open_decoded(Path(clip.path)) as decoded:
            if start + count > decoded.frames + SLACK_SECONDS * SAMPLE_RATE:
                raise EartuneError(CUT_SHORT, clip.path) from None
            return _read(decoded, clip, min(start, decoded.frames), count)
    samples = levels.mono(channels, clip.path, clip.channel)
    if rate != SAMPLE_RATE:
        samples = soxr.resample(samples, rate, SAMPLE_RATE)[start - aligned :][:count]
    return samples if len(samples) == count else np.pad(samples, (0, count - len(samples)))


def _levels(sound: soundfile.SoundFile, clip: AudioRef, read: np.ndarray) -> Levels:
    """The whole file's, whichever part of it was read, so that a slice equals that part of the whole."""
    if sound.subtype not in _FLOAT_ENCODINGS and (sound.channels == 1 or clip.channel is not None):
        return Levels()
    if len(read) == sound.frames:
        return measure([read], sound.samplerate)
    status = Path(clip.path).stat()
    return _scan_of(clip.path, status.st_size, status.st_ctime_ns, sound.format).levels(sound)


@dataclass(slots=True)
class _Scan:
    """One pass over a file, however many threads read slices of it, and even if it fails."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    result: Levels | str | None = None

    def levels(self, sound: soundfile.SoundFile) -> Levels:
        with self.lock:
            if self.result is None:
                size = _SCANNED_SECONDS * sound.samplerate
                try:
                    sound.seek(0)
                    blocks = (sound.read(size, "float32", always_2d=True) for _ in range(0, sound.frames, size))
                    self.result = measure(takewhile(len, blocks), sound.samplerate)
                except soundfile.SoundFileError as error:
                    self.result = str(error)
        if isinstance(self.result, str):
            raise soundfile.SoundFileError(self.result)
        return self.result


@lru_cache(maxsize=1 << 17)
def _scan_of(*file_version: str | int) -> _Scan:
    return _Scan()
