"""Clips joined into longer recordings, with pauses between them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from eartune.core.records import SAMPLE_RATE

_FULL_SHARE, _SHORTEST_SHARE = 0.5, 0.25
MEAN_PAUSE, _LONGEST_PAUSE = 0.3, 2.0


class Joined(NamedTuple):
    """Some clips, by their positions, and the sample at which each starts.

    With `cut_off`, the last runs past the end, as speech does in a window of a long recording.
    """

    clips: range
    starts: list[int]
    samples: int
    cut_off: bool = False


def join_in_turn(
    lengths: Sequence[int], longest: int, rng: np.random.Generator, fits: Callable[[range], bool] = lambda clips: True
) -> Iterator[Joined]:
    """Windows of many lengths up to `longest`. Each clip is whole in exactly one, and one that is longer goes alone."""
    first = 0
    while first < len(lengths):
        is_full = rng.random() < _FULL_SHARE
        limit = longest if is_full else round(longest * rng.uniform(_SHORTEST_SHARE, 1))
        starts = [min(_pause(rng), max(0, longest - lengths[first]))]
        end, after = starts[0] + lengths[first], first + 1
        while after < len(lengths) and fits(range(first, after + 1)):
            starts.append(end + _pause(rng))
            if starts[-1] + lengths[after] > limit:
                break
            end, after = starts[-1] + lengths[after], after + 1
        if is_full and len(starts) > after - first and starts[-1] < longest:
            yield Joined(range(first, after + 1), starts, longest, cut_off=True)
        else:
            yield Joined(range(first, after), starts[: after - first], end)
        first = after


def mix(waves: Iterable[np.ndarray], starts: Sequence[int], samples: int) -> np.ndarray:
    joined = np.zeros(samples, np.float32)
    for wave, start in zip(waves, starts, strict=True):
        joined[start : start + len(wave)] = wave[: samples - start]
    return joined


def end_to_end(waves: Sequence[np.ndarray], pause_seconds: float = MEAN_PAUSE) -> np.ndarray:
    pause = np.zeros(round(pause_seconds * SAMPLE_RATE), np.float32)
    return np.concatenate([piece for wave in waves for piece in (wave, pause)][:-1])


def _pause(rng: np.random.Generator) -> int:
    return round(min(rng.exponential(MEAN_PAUSE), _LONGEST_PAUSE) * SAMPLE_RATE)
