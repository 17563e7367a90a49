"""Faster, slower or noisier copies of a set's rows."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from eartune.audio.decode import load_audio, write_audio
from eartune.audio.perturb import add_noise, change_speed
from eartune.core.errors import EartuneError
from eartune.core.fingerprint import audio_fingerprint, fingerprint
from eartune.core.records import SAMPLE_RATE, AudioRef, Example
from eartune.data.blend import seeded
from eartune.data.clips import distinct_clips, map_clips
from eartune.data.lineage import DERIVED_FROM, describe_origins


def at_speed(
    examples: Sequence[Example], speed: float, folder: Path, snr: float | None = None, seed: int = 0
) -> Sequence[Example]:
    """The rows in their order, with their changed audio written into `folder`."""
    if speed == 1 and snr is None:
        return examples
    job = partial(_write_copy, folder=folder, speed=speed, snr=snr, seed=seed)
    written = {}
    for clip, copy in map_clips(job, distinct_clips(examples), f"Writing speed {speed:g}"):
        if isinstance(copy, EartuneError):
            raise copy
        written[clip] = copy
    return [_copy_row(example, written, speed) for example in examples]


def _write_copy(clip: AudioRef, folder: Path, speed: float, snr: float | None, seed: int) -> tuple[AudioRef, int]:
    # The name covers everything that shapes the copy, so the audio of an earlier manifest is never changed.
    # With the path in it, two threads never write the copies of duplicate files under one name.
    name = fingerprint(audio_fingerprint(clip), clip.path, speed, snr, str(seed))
    samples = change_speed(load_audio(clip), speed)
    if snr is not None:
        samples = add_noise(samples, snr, seeded(int(name, 16)))
    write_audio(file := folder / f"{name}.flac", samples)
    return AudioRef(str(file)), len(samples)


def _copy_row(example: Example, written: dict[AudioRef, tuple[AudioRef, int]], speed: float) -> Example:
    clips, samples = zip(*(written[clip] for clip in example.audio), strict=True)
    cut_by = ("offset",) if example.audio[0].channel is None else ("offset", "channel")
    row = {field: value for field, value in example.row.items() if field not in cut_by}
    row |= {"id": f"{example.id}-speed{speed:g}", "duration": sum(samples) / SAMPLE_RATE, "speed": speed}
    row[DERIVED_FROM] = describe_origins(example)
    return Example(row["id"], clips, row, example.file, example.line)
