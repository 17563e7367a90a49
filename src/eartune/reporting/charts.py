"""Where a chart's marks go. Positions are percentages, so a chart fits any width while its text keeps one size."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

_TICKS = 4
_MOST_POINTS = 240

Point = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: tuple[float, ...]

    def across(self, value: float) -> float:
        """A value beyond the axis lies on its edge."""
        low, high, value = map(self._stretch, (self.low, self.high, min(max(value, self.low), self.high)))
        return round(100 * (value - low) / (high - low), 2)

    def down(self, value: float) -> float:
        return round(100 - self.across(value), 2)

    def _stretch(self, value: float) -> float:
        return value


class _Deviates(Axis):
    """Percentages as normal deviates, on which a detector's trade-off is nearly a straight line."""

    def _stretch(self, value: float) -> float:
        return NormalDist().inv_cdf(value / 100)


DEVIATES = _Deviates(0.1, 95, (0.1, 1, 5, 20, 50, 80, 95))


def axis(
    values: Iterable[float | None], smallest_step: float = 0.0, tight: bool = False, with_zero: bool = True
) -> Axis:
    """An axis with round ticks. It holds zero by default, so that a small change never looks like a large one."""
    known = [value for value in (0.0 if with_zero else None, *values) if value is not None]
    low, high = min(known), max(known)
    if low == high:
        high += max(1.0, abs(high))
    rough_step = max((high - low) / (_TICKS + 1), smallest_step)
    magnitude = 10 ** math.floor(math.log10(rough_step))
    step = next(factor * magnitude for factor in (1, 2, 5, 10) if factor * magnitude >= rough_step)
    last = math.floor(high / step) if tight else math.ceil(high / step)
    ticks = tuple(float(f"{index * step:.15g}") for index in range(math.floor(low / step), last + 1))
    return Axis(ticks[0], max(high, ticks[-1]), ticks)


def curve(points: Iterable[Sequence[float | None]]) -> list[Point]:
    """The measured points, with neighbours averaged where there are more than a chart can show."""
    known = [(step, value) for step, value in points if step is not None and value is not None and math.isfinite(value)]
    size = max(1, math.ceil(len(known) / _MOST_POINTS))
    groups = (known[start : start + size] for start in range(0, len(known), size))
    return [(fmean(step for step, _ in group), fmean(value for _, value in group)) for group in groups]
