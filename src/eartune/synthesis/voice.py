"""What every text-to-speech voice provides."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

# How the licence of a voice begins when its files do not state one.
UNSTATED = "not stated"

_QUIETEST_PEAK = 1e-3


class Voice(Protocol):
    name: str
    licence: str
    # None for a voice that takes any language.
    language: str | None
    speakers: int

    def speak(self, text: str, speed: float = 1.0, seed: int = 0) -> NDArray[np.float32]:
        """Mono samples at `SAMPLE_RATE`, or none if there is nothing to say. Several threads may call this at once.

        A speed above 1 talks faster. The speaker is number `seed % speakers`.
        """
        ...


def is_silent(samples: np.ndarray) -> bool:
    return not _QUIETEST_PEAK < np.abs(samples).max(initial=0) < np.inf
