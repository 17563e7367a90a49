"""Recognises a recording under another name, format, rate, gain or cut.

Each frame gets a 32-bit code from how neighbouring bands change over time (after Haitsma and Kalker, 2002). Equal
codes propose a clip and a time shift. The waveforms then decide, since two takes of one word can share codes.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import soxr
import xxhash
from numpy.lib.stride_tricks import sliding_window_view

from eartune.audio.decode import cut, load_audio, stream_audio
from eartune.core.records import SAMPLE_RATE, AudioRef

# The band under 2 kHz survives telephones and every codec, and costs little to transform.
_RATE = 4000
_WINDOW = 512
_HOP = 32
_SAMPLES_IN_HOP = _HOP * SAMPLE_RATE // _RATE
_FIRST_BIN, _BINS_IN_BAND, _BANDS = 20, 6, 33
_HOPS_COMPARED = 4
_FRAMES_IN_BLOCK = 4096

# Known clips are coded at every hop. A query can then skip hops, and still meet a frame within half a hop of its own.
QUERY_STRIDE = 2
_DOUBTFUL_BITS = 4
# A code that is everywhere (a hum, a tone) says little, and following all of it would take quadratic time.
_MOST_PLACES_FOR_CODE = 16
_COMPARED_FRAMES = 32
_MOST_BIT_ERRORS = 0.35
# Two takes of a word can agree for a moment, so a short stretch must agree better than a long one.
_COHERENCE_OF_LONG, _COHERENCE_OF_SHORT = 0.5, 0.75
_LEAST_OVERLAP = SAMPLE_RATE // 2
_COMPARED_SAMPLES = 2 * SAMPLE_RATE


class Soundprint(NamedTuple):
    """`codes` has a row for each frame: the frame's code, then for a query its likely misreadings."""

    clip: AudioRef
    samples: int
    digest: str
    codes: np.ndarray


class Candidate(NamedTuple):
    """Two stretches that look alike, the second of them in the known clip `number`."""

    number: int
    ours: AudioRef
    theirs: AudioRef


def soundprint(clip: AudioRef, *, query: bool, stride: int | None = None) -> Soundprint:
    digest, samples = xxhash.xxh3_128(), 0
    margin = np.zeros(_WINDOW // 2 + _HOPS_COMPARED * _HOP // 2, np.float32)
    parts = [margin]
    for block in stream_audio(clip):
        digest.update(block.tobytes())
        samples += len(block)
        parts.append(soxr.resample(block, SAMPLE_RATE, _RATE, "LQ"))
    stride = stride or (QUERY_STRIDE if query else 1)
    frames = sliding_window_view(np.concatenate([*parts, margin]), _WINDOW)[:: _HOP * stride]
    gap = _HOPS_COMPARED // stride
    codes = [
        _codes(frames[first : first + _FRAMES_IN_BLOCK + gap], gap, _DOUBTFUL_BITS if query else 0)
        for first in range(0, len(frames) - gap, _FRAMES_IN_BLOCK)
    ]
    return Soundprint(clip, samples, digest.hexdigest(), np.concatenate(codes))


def _codes(frames: np.ndarray, gap: int, doubtful_bits: int) -> np.ndarray:
    spectrum = np.fft.rfft(frames * np.hanning(_WINDOW).astype(np.float32))
    power = np.square(np.abs(spectrum[:, _FIRST_BIN : _FIRST_BIN + _BANDS * _BINS_IN_BAND]))
    bands = power.reshape(len(frames), _BANDS, _BINS_IN_BAND) @ np.ones(_BINS_IN_BAND, np.float32)
    slopes = np.diff(np.log(bands + 1e-12), axis=1)
    change = slopes[gap:] - slopes[:-gap]
    codes = np.packbits(change > 0, axis=1, bitorder="little").view("<u4")
    if doubtful_bits:
        for bit in np.abs(change).argsort(axis=1)[:, :doubtful_bits].T.astype(np.uint32):
            codes = np.hstack([codes, codes ^ (np.uint32(1) << bit)[:, None]])
    return codes


def find_codes(known: np.ndarray, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of a query's frame and an entry of the sorted `known` that is one of the frame's codes."""
    order = codes.ravel().argsort()
    wanted = codes.ravel()[order]
    first = known.searchsorted(wanted)
    counts = np.minimum(known.searchsorted(wanted, "right") - first, _MOST_PLACES_FOR_CODE)
    entries = np.repeat(first - counts.cumsum() + counts, counts) + np.arange(counts.sum())
    return np.repeat(order // codes.shape[1], counts), entries


class SoundIndex:
    """Known clips, searchable by any stretch of their sound."""

    def __init__(self, known: Sequence[Soundprint]) -> None:
        self._clips = [sound.clip for sound in known]
        self._samples = np.array([sound.samples for sound in known])
        self._starts = np.cumsum([0, *(len(sound.codes) for sound in known)])
        codes = self._frames = np.concatenate([sound.codes[:, 0] for sound in known])
        # Digital silence has the code 0.
        self._places = codes.argsort()[np.count_nonzero(codes == 0) :]
        self._codes = codes[self._places]

    def candidates(self, query: Soundprint) -> Iterator[Candidate]:
        """At most one for each known clip, at the time shift that most frames agree on. The likeliest is first."""
        frames, entries = find_codes(self._codes, query.codes)
        places = self._places[entries]
        numbers = self._starts.searchsorted(places, "right") - 1
        shifts = places - self._starts[numbers] - frames * QUERY_STRIDE
        order = np.lexsort((frames, shifts, numbers))
        numbers, shifts, frames = numbers[order], shifts[order], frames[order]
        runs = np.flatnonzero(np.diff(numbers, prepend=-1) | np.diff(shifts, prepend=0))
        votes = np.diff(runs, append=len(order))
        middles = (runs + votes // 2)[np.argsort(-votes, kind="stable")]
        best = middles[np.sort(np.unique(numbers[middles], return_index=True)[1])]
        return self._alike(query, numbers[best], shifts[best], frames[best])

    def _alike(
        self, query: Soundprint, numbers: np.ndarray, shifts: np.ndarray, frames: np.ndarray
    ) -> Iterator[Candidate]:
        """Most hits are chance. These are the ones whose codes also agree over the stretch around the hit."""
        lengths, lags, step = self._samples[numbers], shifts * _SAMPLES_IN_HOP, QUERY_STRIDE * _SAMPLES_IN_HOP
        starts, ends = np.maximum(0, -lags), np.minimum(query.samples, lengths - lags)
        overlapping = ends - starts >= np.minimum(_LEAST_OVERLAP, 0.8 * np.minimum(query.samples, lengths))
        starts = np.maximum(starts, np.minimum(frames * step - _COMPARED_SAMPLES // 2, ends - _COMPARED_SAMPLES))
        ends = np.minimum(ends, starts + _COMPARED_SAMPLES)
        spread = (starts[:, None] + (ends - starts)[:, None] * np.arange(_COMPARED_FRAMES) // _COMPARED_FRAMES) // step
        ours = query.codes[:, 0].take(spread, mode="clip")
        theirs = self._frames.take((self._starts[numbers] + shifts)[:, None] + spread * QUERY_STRIDE, mode="clip")
        sounding = (ours != 0) & (theirs != 0)
        errors = (1 + (np.bitwise_count(ours ^ theirs) * sounding).sum(axis=1)) / (1 + 32 * sounding.sum(axis=1))
        alike = np.flatnonzero(overlapping & (errors < _MOST_BIT_ERRORS))
        alike = alike[errors[alike].argsort(kind="stable")]
        for number, start, end, lag in np.column_stack([numbers, starts, ends, lags])[alike].tolist():
            yield Candidate(number, cut(query.clip, start, end), cut(self._clips[number], start + lag, end + lag))


def is_same_sound(candidate: Candidate) -> bool:
    ours, theirs = load_audio(candidate.ours), load_audio(candidate.theirs)
    shortness = min(1, _LEAST_OVERLAP / len(ours))
    return _coherence(ours, theirs) >= _COHERENCE_OF_LONG + shortness * (_COHERENCE_OF_SHORT - _COHERENCE_OF_LONG)


def _coherence(ours: np.ndarray, theirs: np.ndarray) -> float:
    """How well the phases of two stretches of one length agree at their best alignment, from 0 to 1.

    Every frequency counts about equally, so the pitch and formants that two takes share do not.
    """
    size = 1 << (2 * len(ours) - 1).bit_length()
    taper = np.minimum(1, 10 * np.hanning(len(ours)))
    spectra = np.fft.rfft(np.stack([ours, theirs]) * taper, size)
    band = slice(size * 150 // SAMPLE_RATE, size * 3000 // SAMPLE_RATE + 1)
    cross = np.zeros(size // 2 + 1, complex)
    cross[band] = spectra[0, band] * spectra[1, band].conj()
    cross /= np.abs(cross) + 1e-7 * np.abs(cross).max() + 1e-30
    return float(np.abs(np.fft.irfft(cross)).max() * size / 2 / (np.abs(cross).sum() + 1e-30))
