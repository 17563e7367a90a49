"""Checks on the trained model itself: that it listens, and that its export is the same model."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from eartune.core.errors import EartuneError
from eartune.models.adapt.four_bit import full_precision
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.scoring import Question
from eartune.models.speech_lm import SpeechLM
from eartune.results.checks import CheckCode, Checks
from eartune.results.report import Listening
from eartune.training.examples import TrainExample

# How much higher the loss is on another row's audio.
_DEAF_BELOW, _DOUBTFUL_BELOW = 1.01, 1.1


@dataclass(frozen=True)
class Losses:
    """Token losses of some dev rows, and each row's summed loss with its own audio and with another answer's."""

    own_audio: np.ndarray
    own_rows: np.ndarray
    shuffled_rows: np.ndarray | None


def measure_losses(
    model: SpeechLM,
    examples: Sequence[TrainExample],
    encoder: AudioEncoder | None = None,
    shuffle: bool = False,
    four_bit: bool = False,
) -> Losses:
    """A model that trains in 4 bits is measured with its original weights, unless `four_bit`."""

    def losses(examples: Sequence[TrainExample], clips: Sequence[Sequence[Tensor]]) -> list[np.ndarray]:
        rows = [example.tokens(model) for example in examples]
        questions = [Question(row, own, [row.target]) for row, own in zip(rows, clips, strict=True)]
        return [-score.log_probs for score in model.score(questions)]

    encoder, shuffled = encoder or AudioEncoder(model), None
    with nullcontext() if four_bit else full_precision(model):
        model.eval()
        clips = [encoder.encode_clips(example.request.audio) for example in examples]
        own = losses(examples, clips)
        if shuffle and len({example.target for example in examples}) > 1:
            donors = [_donor(examples, index) for index in range(len(examples))]
            swapped = [
                replace(each, clip_lengths=examples[at].clip_lengths) for each, at in zip(examples, donors, strict=True)
            ]
            shuffled = np.array([row.sum() for row in losses(swapped, [clips[at] for at in donors])])
    return Losses(np.concatenate(own), np.array([row.sum() for row in own]), shuffled)


def listening(losses: Losses) -> Listening | None:
    """The mean token loss with the right audio and with shuffled audio, unless the rows have only one answer."""
    if losses.shuffled_rows is None:
        return None
    own, other = (float(rows.sum()) / len(losses.own_audio) for rows in (losses.own_rows, losses.shuffled_rows))
    return {"own_audio": own, "shuffled_audio": other, "clear_gap": other >= _DOUBTFUL_BELOW * own}


def check_listening(losses: Losses, checks: Checks) -> bool:
    if losses.shuffled_rows is None or not (measured := listening(losses)):
        checks.add("listening", "warning", "Whether the model listens was not measured: dev has only one answer.")
        return True
    own, other = measured["own_audio"], measured["shuffled_audio"]
    figures = f"Dev loss is {own:.3f} with the right audio and {other:.3f} with shuffled audio"
    if other < _DEAF_BELOW * own:
        advice = "Check that each row's audio and text belong together, or train on more rows or for more epochs."
        checks.add("listening", "failed", f"{figures}: the model ignores its audio. {advice}")
        return False
    rises = losses.shuffled_rows - losses.own_rows
    within_chance = rises.mean() < 2 * rises.std(ddof=1) / len(rises) ** 0.5
    if not measured["clear_gap"] or within_chance:
        checks.add("listening", "warning", f"{figures}: too small a gap to be sure that the model listens.")
    else:
        checks.add("listening", "passed", f"{figures}: the model listens.")
    return True


def check_shortcut(code: CheckCode, as_trained: Losses, as_exported: Losses, remedy: str, checks: Checks) -> None:
    """Training took a shortcut that the export does not. The model may have come to rely on it."""
    trained, exported = float(as_trained.own_audio.mean()), float(as_exported.own_audio.mean())
    figures = f"Dev loss is {trained:.3f} as the model trained and {exported:.3f} as it is exported and scored"
    if exported > 1.25 * trained + 0.05:
        checks.add(code, "warning", f"{figures}. It relies on the shortcut: try {remedy}.")
    else:
        checks.add(code, "passed", f"{figures}.")


def check_export(
    base: np.ndarray,
    selected: np.ndarray,
    exported: np.ndarray,
    texts: Sequence[tuple[str, str]],
    exact: bool,
    checks: Checks,
) -> None:
    """The arrays are token losses of the same rows. `texts` pairs the checkpoint's output with the export's."""
    drift, trained = float(abs(exported - selected).mean()), float(abs(selected - base).mean())
    same = sum(before == after for before, after in texts)
    figures = (
        f"{same} of {len(texts)} outputs are the selected checkpoint's, and its token losses differ from it by "
        f"{drift:.1e} on average, where training moved them by {trained:.1e}"
    )
    # Merging rounds differently from adding the adapter's output. In bfloat16 that flips some close calls, and moves
    # the losses of real models by up to a tenth of themselves.
    faithful = drift <= 1e-3 and same >= 0.9 * len(texts) if exact else drift <= 0.02 + 0.3 * selected.mean()
    if not faithful or not drift < trained / 2:
        raise EartuneError(
            f"the export is not the model that was trained, so it was discarded. Reloaded, {figures}. The checkpoints "
            "are kept. Try dtype=float32 in a new --out, and please report this."
        )
    checks.add("export", "passed", f"The export was reloaded from disk with every tensor in place. {figures}.")


def _donor(examples: Sequence[TrainExample], index: int) -> int:
    later = ((index + shift) % len(examples) for shift in range(1, len(examples)))
    return next(at for at in later if examples[at].target != examples[index].target)
