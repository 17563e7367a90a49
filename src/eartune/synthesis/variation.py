"""How one clip differs from the next, so that a model cannot learn a few clean voices by heart."""

from dataclasses import dataclass

import numpy as np

from eartune.audio.perturb import add_noise, change_speed, reverberate, telephone
from eartune.core.errors import UsageError
from eartune.core.records import SAMPLE_RATE

_SNR_DB = (12, 35)
_ECHO_SECONDS, _DIRECT_DB = (0.15, 0.6), (3, 15)
_PEAK_DB = (-18, -1)
_PAUSE_SECONDS = (0.05, 0.4)


@dataclass(frozen=True)
class Variation:
    """`speed` and `pitch` are ranges of factors. The others are the shares of clips that get the effect."""

    speed: tuple[float, float] = (0.85, 1.2)
    pitch: tuple[float, float] = (0.88, 1.14)
    noise: float = 0.5
    reverb: float = 0.3
    telephone: float = 0.15

    def __post_init__(self) -> None:
        for name, (low, high) in (("speed", self.speed), ("pitch", self.pitch)):
            if not 0.5 <= low <= high <= 2:
                raise UsageError(f"--{name} takes a factor or a rising range from 0.5 to 2, such as 0.9:1.1.")
        for name in ("noise", "reverb", "telephone"):
            if not 0 <= getattr(self, name) <= 1:
                raise UsageError(f"--{name} takes a share of the clips from 0 to 1, such as 0.3.")

    def draw(self, rng: np.random.Generator) -> dict[str, float]:
        """One clip's settings. An effect that it does not get has no entry."""
        drawn = {"speed": rng.uniform(*self.speed), "pitch": rng.uniform(*self.pitch)}
        if rng.random() < self.reverb:
            drawn["reverb_seconds"] = rng.uniform(*_ECHO_SECONDS)
        if rng.random() < self.noise:
            drawn["snr_db"] = rng.uniform(*_SNR_DB)
        drawn = {name: round(value, 3) for name, value in drawn.items()}
        return drawn | ({"telephone": True} if rng.random() < self.telephone else {})


CLEAN = Variation((1, 1), (1, 1), 0, 0, 0)


def vary(samples: np.ndarray, drawn: dict[str, float], rng: np.random.Generator) -> np.ndarray:
    """Apply all but the speed, which is the voice's to apply. Level and the pauses at both ends always vary."""
    samples = change_speed(samples, drawn["pitch"])
    samples = np.pad(samples, (SAMPLE_RATE * rng.uniform(*_PAUSE_SECONDS, 2)).astype(int))
    if "reverb_seconds" in drawn:
        samples = reverberate(samples, drawn["reverb_seconds"], rng.uniform(*_DIRECT_DB), rng)
    if "snr_db" in drawn:
        samples = add_noise(samples, drawn["snr_db"], rng)
    samples = samples * np.float32(10 ** (rng.uniform(*_PEAK_DB) / 20) / np.abs(samples).max())
    return telephone(samples) if "telephone" in drawn else samples
