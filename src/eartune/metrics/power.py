"""The smallest change that a set can detect, and the size of set that a change needs."""

import math

from eartune.metrics.resampling import student_t

# The normal distribution's 80% point: a change of the size given is detected four times in five.
_POWER = 0.8416
# The 90% point. On counts of errors the paired test is stricter than the interval, and delivers about 80%.
_CAUTIOUS_POWER = 1.2816
# With fewer, the paired test cannot reach p < 0.05 even if every unit improves.
FEWEST_UNITS = 6


def smallest_change_in_rate(rate: float, trials: float, units: int) -> float | None:
    """In points, for two systems that err independently on about `rate` percent of `trials` words or rows."""
    return _detectable(math.sqrt(2 * rate * (100 - rate) / trials), units) if trials else None


def smallest_change_in_correlation(correlation: float, rows: int, units: int) -> float | None:
    return _detectable((1 - correlation**2) * math.sqrt(2 / max(1, rows - 3)), units)


def units_to_detect(change: float, margin: float, units: int) -> float:
    """From a set of `units` on which the change's 95% interval reached `margin` to either side. Always more."""
    reach = student_t(units - 1)
    return units * max((margin / reach * (reach + _CAUTIOUS_POWER) / change) ** 2, 1.5)


def _detectable(standard_error: float, units: int) -> float | None:
    return (student_t(units - 1) + _POWER) * standard_error if units >= FEWEST_UNITS else None
