"""Finds the phrases of a recording, and when each is spoken."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from eartune.audio.decode import count_samples, cut
from eartune.audio.pauses import FRAME, frame_power, power_of_frames, split_at_pauses
from eartune.core.records import SAMPLE_RATE, AudioRef

# Lengths are in frames of 10 ms.
_SECOND = SAMPLE_RATE // FRAME
_SMOOTHING, _BACKGROUND_REACH = 2, 250
_SHORTEST_PAUSE, _LONG_PAUSE = 15, 100
_CLICK, _SHORT_PHRASE, _LONG_PHRASE = 12, 150, 700
# A model hears this much on either side, since words start and end softly.
_MARGIN = 40
# Speech with no pause in it is cut where it is quietest.
_UNBROKEN_SECONDS = 12.0
# Power ratios. A pause is near the background around it, or is the faint tail of a word beside it.
_ABOVE_BACKGROUND, _ECHO = 6.0, 2e-3
# Whatever is around it, against the recording's peak. Without the first, a steady sound would be its own background.
_ALWAYS_SOUND, _NEVER_SOUND = 1e-2, 1e-6


class Phrase(NamedTuple):
    """`audio` is what a model hears. `start` and `end` are the seconds of the clip at which its sound is."""

    audio: AudioRef
    start: float
    end: float


def cut_for_transcript(clip: AudioRef, max_seconds: float, timed: bool) -> list[Phrase]:
    """Pieces as long as a model takes, which tile the clip, or if `timed`, short ones that leave out long silences."""
    if timed:
        return _phrases(clip, min(max_seconds, _UNBROKEN_SECONDS))
    return _tiles(clip, split_at_pauses(clip, max_seconds))


def span_of_sound(samples: np.ndarray) -> tuple[float, float]:
    """The seconds between which a clip's sound lies, with a little to spare. Clicks do not count."""
    sounds = _sounds(power_of_frames(samples)) if len(samples) >= FRAME else np.empty((0, 2))
    sounds, seconds = sounds[sounds[:, 1] - sounds[:, 0] >= _CLICK], len(samples) / SAMPLE_RATE
    if not len(sounds):
        return 0.0, seconds
    return max(0.0, (sounds[0, 0] - _CLICK) / _SECOND), min(seconds, (sounds[-1, 1] + _CLICK) / _SECOND)


def _tiles(clip: AudioRef, pieces: list[AudioRef]) -> list[Phrase]:
    starts = [piece.offset - clip.offset for piece in pieces]
    return [Phrase(p, start, start + count_samples(p) / SAMPLE_RATE) for p, start in zip(pieces, starts, strict=True)]


def _phrases(clip: AudioRef, max_seconds: float) -> list[Phrase]:
    total = count_samples(clip)
    if total < _CLICK * FRAME:
        return []
    longest = min(_LONG_PHRASE, int(max_seconds * _SECOND) - 2 * _MARGIN)
    spans = [span for span in _group(_sounds(frame_power(clip)), longest) if span[1] - span[0] >= _CLICK]
    borders = [0, *((before[1] + after[0]) // 2 * FRAME for before, after in pairwise(spans)), total]
    phrases = []
    for index, (first, last) in enumerate(spans):
        opening, closing = (first - _MARGIN) * FRAME, (last + _MARGIN) * FRAME
        heard = cut(clip, max(borders[index], opening), min(borders[index + 1], closing))
        for piece, start, end in _tiles(clip, split_at_pauses(heard, max_seconds)):
            phrases.append(Phrase(piece, round(max(start, first / _SECOND), 2), round(min(end, last / _SECOND), 2)))
    return phrases


def _sounds(power: np.ndarray) -> np.ndarray:
    """The first frame of each stretch of sound, and the one after its last."""
    level = _around(power, _SMOOTHING).mean(axis=1)
    background, nearby = _around(level, _BACKGROUND_REACH).min(axis=1), _around(level, _MARGIN).max(axis=1)
    threshold = np.maximum(_ABOVE_BACKGROUND * background, _ECHO * nearby)
    threshold = threshold.clip(_NEVER_SOUND * level.max(), _ALWAYS_SOUND * level.max())
    return np.flatnonzero(np.diff(level > threshold, prepend=False, append=False)).reshape(-1, 2)


def _around(frames: np.ndarray, reach: int) -> np.ndarray:
    return sliding_window_view(np.pad(frames, reach, "edge"), 2 * reach + 1)


def _group(sounds: np.ndarray, longest: int) -> Iterator[tuple[int, int]]:
    """Divide at every long pause, and then at the clearest pause of whatever is still too long. In order."""
    waiting = np.split(sounds, np.flatnonzero(sounds[1:, 0] - sounds[:-1, 1] >= _LONG_PAUSE) + 1)[::-1]
    while waiting and len(group := waiting.pop()):
        first, last = int(group[0, 0]), int(group[-1, 1])
        pauses = group[1:, 0] - group[:-1, 1]
        if last - first <= longest or pauses.max(initial=0) < _SHORTEST_PAUSE:
            yield first, last
            continue
        # A breath that is cut off alone would be given words.
        shorter_side = np.minimum(group[:-1, 1] - first, last - group[1:, 0]).clip(max=_SHORT_PHRASE)
        best = int((pauses * shorter_side * (pauses >= _SHORTEST_PAUSE)).argmax()) + 1
        waiting += [group[best:], group[:best]]
