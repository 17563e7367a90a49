"""What `keeping.py` plays to a model: clips, clips joined into long recordings, and sounds that are not speech."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from eartune.audio.decode import load_audio
from eartune.core.records import SAMPLE_RATE, AudioRef

NON_SPEECH = "non-speech"
RECORDING_SECONDS, GAP_SECONDS = 180, 0.5
FRAME = SAMPLE_RATE // 50

Row = dict[str, Any]


@dataclass(frozen=True)
class Recording:
    wave: np.ndarray
    language: str
    # Each clip's text, with the times of its first and last sound.
    clips: list[tuple[str, float, float]]


@dataclass(frozen=True)
class Sets:
    data: Path
    split: str
    limit: int | None

    def rows(self, name: str) -> list[Row]:
        return read_rows(self.data / name / f"{self.split}.json")[: self.limit]

    def non_speech(self) -> list[np.ndarray]:
        manifest = self.data.parent / "inputs" / "non_speech" / "rows.json"
        files = [wave_of(row) for row in read_rows(manifest) if not row["text"]] if manifest.is_file() else []
        return [*generated_sounds(), *files][: self.limit]


def read_rows(manifest: Path) -> list[Row]:
    rows = map(json.loads, manifest.read_text("utf-8").splitlines())
    return [row | {"audio_filepath": str(manifest.parent / row["audio_filepath"])} for row in rows]


def wave_of(row: Row) -> np.ndarray:
    return load_audio(AudioRef(row["audio_filepath"]))


@cache
def recordings(sets: Sets, name: str) -> list[Recording]:
    """Speaker after speaker, in recordings of nearly equal length."""
    rows = sets.rows(name)
    speakers = [row["speaker"] for row in rows]
    rows.sort(key=lambda row: speakers.index(row["speaker"]))
    ends = np.cumsum([row["duration"] + GAP_SECONDS for row in rows])
    count = max(1, round(ends[-1] / RECORDING_SECONDS))
    cuts = np.searchsorted(ends, np.linspace(0, ends[-1], count + 1)[1:-1])
    return [join([rows[index] for index in group]) for group in np.split(np.arange(len(rows)), cuts)]


def join(rows: list[Row]) -> Recording:
    waves, clips = [], []
    for row in rows:
        start, wave = sum(map(len, waves)) / SAMPLE_RATE, wave_of(row)
        first, last = sounding(wave)
        clips.append((row["text"], start + first, start + last))
        waves += [wave, np.zeros(round(GAP_SECONDS * SAMPLE_RATE), np.float32)]
    return Recording(np.concatenate(waves[:-1]), rows[0]["lang"], clips)


def sounding(wave: np.ndarray) -> tuple[float, float]:
    """From the first to the last frame within 20 dB of the loudest. Breath and noise then count as pause."""
    power = np.square(wave[: len(wave) // FRAME * FRAME]).reshape(-1, FRAME).mean(axis=1)
    loud = np.flatnonzero(power >= power.max() / 100)
    return float(loud[0] * FRAME / SAMPLE_RATE), float((loud[-1] + 1) * FRAME / SAMPLE_RATE)


def generated_sounds() -> Iterator[np.ndarray]:
    random = np.random.default_rng(0)
    time = np.arange(30 * SAMPLE_RATE) / SAMPLE_RATE

    def noise(slope: float) -> np.ndarray:
        hertz = np.fft.rfftfreq(len(time), 1 / SAMPLE_RATE).clip(min=20)
        return np.fft.irfft(np.fft.rfft(random.normal(size=len(time))) / hertz**slope)

    def tones(*hertz: float) -> np.ndarray:
        return np.sin(2 * np.pi * np.outer(hertz, time)).sum(axis=0)

    chords = np.where(time % 4 < 2, tones(262, 330, 392), tones(220, 262, 330))
    # Each with its level in dB below full scale. The noises are white, pink and brown.
    sounds = [(0 * time, 0), (0 * time, 0)]
    sounds += [(noise(slope), level) for slope in (0, 0.5, 1) for level in (60, 40, 20)]
    sounds += [(tones(50, 100, 150), 45), (tones(60, 120, 180, 300), 25)]
    sounds += [(tones(1000) * (time % 1 < 0.2), 25), (tones(440, 480) * (time % 6 < 2), 25)]
    sounds += [(chords, 25), (chords * np.exp(-4 * (time % 0.5)), 25), (tones(196, 247, 294, 349), 35)]
    sounds += [(noise(0) * (time % 0.5 < 0.003), 40), (1.0 * (random.random(len(time)) < 3e-4), 45)]
    for index, (sound, level) in enumerate(sounds):
        cut = sound[: (5, 30, 10, 20)[index % 4] * SAMPLE_RATE]
        yield (cut / (cut.std() or 1) * 10 ** (-level / 20)).clip(-1, 1).astype(np.float32)
