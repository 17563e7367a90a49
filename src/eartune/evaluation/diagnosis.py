"""Gathers the evidence for a diagnosis from a loaded model."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from eartune.audio.decode import write_audio
from eartune.audio.non_speech import coloured_noise
from eartune.core.records import SAMPLE_RATE, AudioRef, Example
from eartune.data.blend import seeded
from eartune.evaluation.checks import Losses, listening
from eartune.evaluation.predict import Predictor
from eartune.results.diagnosis import Evidence, diagnose_rows
from eartune.results.report import Diagnosis
from eartune.results.types import Comparison
from eartune.runs.splits import Splits
from eartune.tasks.task import Row

_SILENT_SECONDS = 5
# Beside a run the sample costs a few seconds: this much audio, within these numbers of rows.
_SAMPLE_SECONDS, _FEWEST_ROWS, _MOST_ROWS = 100, 12, 32


def sample_beside_run(train: Sequence[Example], splits: Splits) -> Sequence[Example]:
    """`train` is in sample order."""
    totals = accumulate(map(splits.seconds, train[:_MOST_ROWS]))
    return train[: max(_FEWEST_ROWS, sum(total <= _SAMPLE_SECONDS for total in totals))]


def answers_to_silence(predictor: Predictor) -> list[str]:
    """Labels and scores are given for any audio, so only running text is tried."""
    if not predictor.task.running_text:
        return []
    with TemporaryDirectory(prefix="eartune-") as folder:
        clips = []
        for name, samples in _silent_clips().items():
            write_audio(path := Path(folder, f"{name}.wav"), samples)
            clips.append(Example(name, (AudioRef(str(path)),), {}))
        return [row["pred_text"] for row in predictor.predict(predictor.fitting(clips), "Decoding silence")]


def diagnose_model(
    tuned: Predictor,
    train: Sequence[Example],
    dev: Sequence[Row],
    baseline: Sequence[Row] | None,
    base_on_silence: list[str],
    losses: Losses,
    guard: Comparison | None,
) -> Diagnosis:
    """`dev` is the tuned model's predictions, and `baseline` is a trained base's."""
    silence = {"baseline": base_on_silence, "tuned": answers_to_silence(tuned)}
    on_train = tuned.predict(tuned.fitting(train), "Decoding a sample of train")
    silence = {side: answers for side, answers in silence.items() if answers}
    worse = guard is not None and guard["verdict"] == "worse"
    return diagnose_rows(tuned.task, Evidence(on_train, dev, baseline, listening(losses), silence, worse))


def _silent_clips() -> dict[str, np.ndarray]:
    """Digital silence, and three faint noises at 50 dB below full scale."""
    count = _SILENT_SECONDS * SAMPLE_RATE
    hiss, rumble = (coloured_noise(count, slope, seeded(0)) for slope in (0, 1))
    hum = np.sin(2 * np.pi * 60 * np.arange(count) / SAMPLE_RATE) + 0.1 * hiss
    noises = {"hiss": hiss, "rumble": rumble, "hum": hum}
    return {"silence": np.zeros(count)} | {name: 10 ** (-50 / 20) * each / each.std() for name, each in noises.items()}
