"""Finds the training clips whose sound is also in a held-out set."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import cycle
from typing import NamedTuple

from eartune.audio.sketch import Sketch, sketch
from eartune.audio.soundprint import SoundIndex, Soundprint, is_same_sound, soundprint
from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE, AudioRef, Example
from eartune.data.clips import distinct_clips, map_clips
from eartune.data.lineage import has_derived, origins
from eartune.data.overlap import overlaps

# Comparing a clip with every take of its word would take quadratic time. It gets this many misses, and one a second.
_MISSES_ALLOWED = 3


class Match(NamedTuple):
    held_out_set: int
    train: AudioRef
    held_out: AudioRef
    detail: str


def match_clips(
    train: Sequence[Example], held_out_sets: Sequence[Sequence[Example]], sketches: dict[AudioRef, Sketch] | None = None
) -> Iterator[Match]:
    """Every clip that has a partner on the other side is in a match, but not every pair is: that could be quadratic.

    `sketches` is filled for the training clips, since they are decoded here anyway.
    """
    train_clips, real_path = distinct_clips(train), cache(os.path.realpath)
    for number, examples in enumerate(held_out_sets):
        for ours, theirs in _pairs(train_clips, distinct_clips(examples), real_path):
            yield Match(number, ours, theirs, "same file")
        if has_derived(train, examples):
            our_clips, their_clips = _by_origin(train), _by_origin(examples)
            for our_origin, their_origin in _pairs(list(our_clips), list(their_clips), str):
                ours_all, theirs_all = our_clips[our_origin], their_clips[their_origin]
                yield from (Match(number, clip, theirs_all[0], "same source") for clip in ours_all)
                yield from (Match(number, ours_all[0], clip, "same source") for clip in theirs_all)
    if train_clips and any(held_out_sets):
        yield from _HeldOutSounds(held_out_sets).search(train, sketches)


def _pairs(
    ours: list[AudioRef], theirs: list[AudioRef], canonical: Callable[[str], str]
) -> Iterator[tuple[AudioRef, AudioRef]]:
    yield from overlaps(ours, theirs, canonical)
    yield from ((our_clip, their_clip) for their_clip, our_clip in overlaps(theirs, ours, canonical))


def _by_origin(examples: Sequence[Example]) -> dict[AudioRef, list[AudioRef]]:
    """The clips that come from each."""
    clips: dict[AudioRef, list[AudioRef]] = {}
    for example in examples:
        for origin, clip in zip(origins(example), cycle(example.audio), strict=False):
            clips.setdefault(origin, []).append(clip)
    return clips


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

    def search(self, train: Sequence[Example], sketches: dict[AudioRef, Sketch] | None) -> Iterator[Match]:
        for clip, result in map_clips(partial(soundprint, query=True), distinct_clips(train), "Looking for leaks"):
            sound = _readable(train, clip, result)
            if sketches is not None:
                sketches[clip] = sketch(sound)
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
