"""The figures of `keeping.py`, from what a model wrote."""

import math
import re
from collections.abc import Iterator

import numpy as np
from keeping_audio import NON_SPEECH, Recording, Row, Sets, recordings
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from eartune.text.align import count_edits
from eartune.text.normalizers import get_normalizer

# A run such as "..." is one mark, and "3.5" has none.
MARK = re.compile(r"[.,;:?!…]+(?!\d)")
NEAR_SECONDS = 0.5

Segment = tuple[str, float, float]


def measure(way: str, name: str, written: list[Row], sets: Sets) -> dict[str, float]:
    if way == "clips":
        texts = [row["pred_text"] for row in written]
        if name == "asterisk":
            return {"WER, not English": wer([row["text"] for row in written], texts)}
        return {"WER": wer([row["text"] for row in written], texts)} | marks(name, texts)
    if way == "detection":
        right = [row["lang"] == each["language"] for row, each in zip(sets.rows(name), written, strict=True)]
        return {f"language right, of {len(right)}, %": 100 * mean(right)}
    texts = [" ".join(text for text, _, _ in each["segments"]) for each in written]
    if name == NON_SPEECH:
        return {f"clips with text, of {len(texts)}": sum(bool(text.strip()) for text in texts)}
    pairs = list(zip(recordings(sets, name), written, strict=True))
    figures = {"WER": wer([" ".join(text for text, _, _ in said.clips) for said, _ in pairs], texts)}
    if way == "faster-whisper":
        right = sum(said.language == each["language"] for said, each in pairs)
        figures[f"recordings in the right language, of {len(pairs)}"] = right
    edges = [edge for said, each in pairs for edge in edge_errors(said, each["segments"])]
    times = {
        "segments": sum(len(each["segments"]) for each in written),
        "edge error, mean s": mean([error for error, _ in edges]),
        "edge error between clips, mean s": mean([error for error, between in edges if between]),
        f"edges within {NEAR_SECONDS} s, %": 100 * mean([error <= NEAR_SECONDS for error, _ in edges]),
    }
    return figures | marks(name, texts) | times


def mean(values: list[float]) -> float:
    return sum(values) / len(values) if values else math.nan


def words(text: str) -> list[str]:
    return get_normalizer()(text).split()


def wer(references: list[str], texts: list[str]) -> float:
    errors = sum(sum(count_edits(words(said), words(text))) for said, text in zip(references, texts, strict=True))
    return 100 * errors / sum(len(words(said)) for said in references)


def marks(name: str, texts: list[str]) -> dict[str, float]:
    found = MARK.findall(" ".join(texts))
    return {"punctuation marks": len(found), "commas": found.count(",")} if name == "librispeech" else {}


def edge_errors(recording: Recording, segments: list[Segment]) -> Iterator[tuple[float, bool]]:
    """How far each segment edge lies outside the span in which it could be right, and whether it is between clips.

    An edge belongs after the word before it and before the word after it. Between two clips that is anywhere in their
    pause, so no way of placing it there is favoured. Inside a clip it is anywhere in the clip, as words have no times.
    Segments of inserted words alone are left to the WER.
    """
    said, clip_of, earliest_end, latest_start = [], [], [], []
    for clip, (text, first, last) in enumerate(recording.clips):
        own = words(text)
        for index, word in enumerate(own):
            said.append(word)
            clip_of.append(clip)
            earliest_end.append(last if index == len(own) - 1 else first)
            latest_start.append(first if index == 0 else last)
    # The recording's two ends, as the words after the last one and at -1.
    clip_of, earliest_end, latest_start = [*clip_of, -1], [*earliest_end, 0.0], [*latest_start, math.inf]
    heard = [(word, index) for index, (text, _, _) in enumerate(segments) for word in words(text)]
    matches = [(heard[right][1], left) for left, right in match_words(said, [word for word, _ in heard])]
    owners, places = [owner for owner, _ in matches], [-1, *(place for _, place in matches), len(said)]
    for index in sorted(set(owners)):
        for time, side in zip(segments[index][1:], ("left", "right"), strict=True):
            at = np.searchsorted(owners, index, side)
            before, after = places[at], places[at + 1]
            yield max(earliest_end[before] - time, time - latest_start[after], 0), clip_of[before] != clip_of[after]


def match_words(said: list[str], heard: list[str]) -> list[tuple[int, int]]:
    """Pairs of positions, in order, by likeness of spelling. Plain edit distance drifts where few words are right."""
    alike = cdist(said, heard, scorer=Levenshtein.normalized_similarity, dtype=np.float64) + 0.01
    best = np.zeros((len(said) + 1, len(heard) + 1))
    for index, row in enumerate(alike):
        best[index + 1, 1:] = np.maximum.accumulate(np.maximum(best[index, 1:], best[index, :-1] + row))
    left, right, pairs = len(said), len(heard), []
    while left and right:
        if best[left, right] == best[left - 1, right]:
            left -= 1
        elif best[left, right] == best[left, right - 1]:
            right -= 1
        else:
            left, right = left - 1, right - 1
            pairs.append((left, right))
    return pairs[::-1]
