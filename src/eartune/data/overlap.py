"""Clips that share a stretch of one recording."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import accumulate

from eartune.core.records import AudioRef

# Neighbouring segments of one recording often touch by this much, through rounding.
_TOUCH_SECONDS = 0.05


def overlaps(
    clips: Iterable[AudioRef], others: Iterable[AudioRef], canonical: Callable[[str], str] = str
) -> Iterator[tuple[AudioRef, AudioRef]]:
    """Each clip that shares a stretch of a file with any of the others, and one such other."""
    by_file: dict[str, dict[int | None, list[AudioRef]]] = defaultdict(lambda: defaultdict(list))
    for other in sorted(others, key=lambda clip: clip.offset):
        by_file[canonical(other.path)][other.channel].append(other)

    @cache
    def furthest_so_far(path: str, channel: int | None) -> list[AudioRef]:
        return list(accumulate(by_file[path][channel], partial(max, key=_end)))

    for clip in clips:
        path = canonical(clip.path)
        for channel, slices in by_file.get(path, {}).items():
            begun = bisect_left(slices, _end(clip) - _TOUCH_SECONDS, key=lambda other: other.offset)
            if begun and (clip.channel == channel or None in (clip.channel, channel)):
                other = furthest_so_far(path, channel)[begun - 1]
                if _end(other) > clip.offset + _TOUCH_SECONDS:
                    yield clip, other
                    break


def _end(clip: AudioRef) -> float:
    return math.inf if clip.duration is None else clip.offset + clip.duration
