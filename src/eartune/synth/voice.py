"""The seam between synthetic data and whatever speaks it."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class Voice(Protocol):
    name: str

    def speak(self, text: str, speed: float = 1.0) -> NDArray[np.float32]:
        """Mono samples at `SAMPLE_RATE`. A speed above 1 talks faster. Several threads may call this at once."""
        ...
