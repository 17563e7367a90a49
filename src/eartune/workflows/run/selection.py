"""Choosing a checkpoint by what it decodes. Loss plays no part: it does not track the metric."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Change = dict[str, Any]


@dataclass
class Candidate:
    step: int
    dev: Change
    guard: Change | None = None

    @property
    def name(self) -> str:
        return f"step-{self.step}"

    @property
    def gain(self) -> float:
        return self.dev["absolute"] * (1 if self.dev["tuned"]["higher_is_better"] else -1)


def rank(candidates: list[Candidate]) -> list[Candidate]:
    """Best on dev first. Of equals, the later has had the lower learning rate."""
    return sorted(candidates, key=lambda candidate: (-candidate.gain, -candidate.step))


def damages(guard: Change | None, tolerance: float) -> bool:
    """Whether the guard is significantly worse, and by more than `tolerance` of its baseline."""
    if guard is None or guard["verdict"] != "worse":
        return False
    return abs(guard["absolute"]) > tolerance * abs(guard["baseline"]["value"])


def select(
    candidates: list[Candidate], measure_guard: Callable[[Candidate], Change] | None, tolerance: float
) -> Candidate:
    """The best on dev that does not damage the guard, or else the best on dev. The guard is decoded only as needed."""
    ranked = rank(candidates)
    for candidate in ranked:
        if measure_guard is None or candidate.gain <= 0:
            break
        candidate.guard = measure_guard(candidate)
        if not damages(candidate.guard, tolerance):
            return candidate
    return ranked[0]
