"""Why a comparison shows no measurable change, and how much data would settle it."""

import math

from eartune.metrics.power import units_to_detect
from eartune.results.types import Comparison

# A change is worth finding if it is this share of what the baseline gets wrong.
_NOTABLE = 0.1


def gain(change: Comparison) -> float:
    """Positive where the tuned model scores better."""
    return change["absolute"] * (1 if change["tuned"]["higher_is_better"] else -1)


def notable_change(change: Comparison) -> float:
    score = change["baseline"]
    if not score["higher_is_better"]:
        return _NOTABLE * score["value"]
    perfect = 1 if score["metric"] in ("pearson", "spearman") else 100
    # A BLEU of 20 is not 80 points from a good one.
    return _NOTABLE * min(abs(score["value"]), perfect - score["value"])


def leaning(change: Comparison) -> str | None:
    """Which way the scores moved, proven or not, if they moved enough to matter."""
    if abs(gain(change)) <= notable_change(change):
        return None
    return "better" if gain(change) > 0 else "worse"


def rests_on_one_speaker(change: Comparison) -> bool:
    """The only reason that a change which passes the paired test is not counted."""
    low, high = change["interval"]
    return change["verdict"] == "no measurable change" and change["p_value"] < 0.05 and (low > 0 or high < 0)


def is_too_small(change: Comparison) -> bool:
    """Whether the rows neither show a change nor rule out one that matters."""
    if change["verdict"] != "no measurable change" or rests_on_one_speaker(change):
        return False
    return max(map(abs, change["interval"])) > notable_change(change)


def to_settle(change: Comparison) -> tuple[float, int, int]:
    """A size of change, and the rows and the independent units that would show it four times in five.

    The size is the one seen, or the smallest that matters if that is more.
    """
    (low, high), score = change["interval"], change["tuned"]
    size, units = max(abs(change["absolute"]), notable_change(change)) or high - low, score["resampled"]["count"]
    needed = units_to_detect(size, (high - low) / 2, units)
    return size, _rounded_up(needed * score["rows"] / units), _rounded_up(needed)


def _rounded_up(count: float) -> int:
    """To two figures, since it is an estimate."""
    step = 10 ** max(0, int(math.log10(count)) - 1)
    return step * math.ceil(count / step)
