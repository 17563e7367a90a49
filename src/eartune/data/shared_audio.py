"""Finds the training clips whose sound is also in a held-out set."""

import math
import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import accumulate
from typing import NamedTuple

from eartune.audio.soundprint import SoundIndex, Soundprint, is_same_sound, soundprint
from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE, AudioRef, Example
from eartune.data.clips import distinct_clips, map_clips

# Neighbouring segments of one recording often touch by this much, through rounding.
_TOUCH_SECONDS = 0.05
# Comparing a clip with every take of its word would take quadratic time. It gets this many misses, and one a second.
_MISSES_ALLOWED = 3


class Match(NamedTuple):
    held_out_set: int
    train: AudioRef
    held_out: AudioRef
    detail: str


def match_clips(train: Sequence[Example], held_out_sets: Sequence[Sequence[Example]]) -> Iterator[Match]:
    """Every clip that has a partner on the other side is in a match, but not every pair is: that could be quadratic."""
    train_clips = distinct_clips(train)
    held_out = [distinct_clips(examples) for examples in held_out_sets]
    for number, clips in enumerate(held_out):
        for ours, theirs in _overlaps(train_clips, clips):
            yield Match(number, ours, theirs, "same file")
        for theirs, ours in _overlaps(clips, train_clips):
            yield Match(number, ours, theirs, "same file")
    if train_clips and any(held_out):
        yield from _HeldOutSounds(held_out_sets).search(train)


def _overlaps(clips: list[AudioRef], others: list[AudioRef]) -> Iterator[tuple[AudioRef, AudioRef]]:
    """Each clip that shares a stretch of a file with any of the others, and one such other."""
    canonical = cache(os.path.realpath)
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


def _readable(examples: Sequence[Example], clip: AudioRef, result: Soundprint | EartuneError) -> Soundprint:
    if isinstance(result, EartuneError):
        example = next(example for example in examples if clip in example.audio)
        raise EartuneError(f"{result} `eartune data check` lists every bad row.", example.file, example.line)
    return result


class _HeldOutSounds:
    """The held-out sets are indexed and train streams past them, so memory does not grow with its hours."""

    def __init__(self, held_out_sets: Sequence[Sequence[Example]]) -> None:
        sounds: list[Soundprint] = []
        self._number_of_digest: dict[str, int] = {}
        # For each distinct sound, the clips that have it in each set.
        self._clips: list[dict[int, list[AudioRef]]] = []
        self._reported: set[int] = set()
        job = partial(soundprint, query=False)
        for set_number, examples in enumerate(held_out_sets):
            for clip, result in map_clips(job, distinct_clips(examples), "Indexing held-out audio"):
                sound = _readable(examples, clip, result)
                number = self._number_of_digest.setdefault(sound.digest, len(sounds))
                if number == len(sounds):
                    sounds.append(sound)
                    self._clips.append({})
                self._clips[number].setdefault(set_number, []).append(clip)
        self._index = SoundIndex(sounds)

    def search(self, train: Sequence[Example]) -> Iterator[Match]:
        for clip, result in map_clips(partial(soundprint, query=True), distinct_clips(train), "Looking for leaks"):
            sound = _readable(train, clip, result)
            found_in: set[int] = set()
            if (number := self._number_of_digest.get(sound.digest)) is not None:
                yield from self._matches(clip, number, found_in, "same samples")
            misses_left = _MISSES_ALLOWED + sound.samples // SAMPLE_RATE
            for candidate in self._index.candidates(sound):
                if candidate.number in self._reported and self._clips[candidate.number].keys() <= found_in:
                    continue
                if is_same_sound(candidate):
                    yield from self._matches(clip, candidate.number, found_in, "same recording")
                elif not (misses_left := misses_left - 1):
                    break

    def _matches(self, clip: AudioRef, number: int, found_in: set[int], detail: str) -> Iterator[Match]:
        for set_number, copies in self._clips[number].items():
            found_in.add(set_number)
            for copy in copies[:1] if number in self._reported else copies:
                yield Match(set_number, clip, copy, detail)
        self._reported.add(number)
