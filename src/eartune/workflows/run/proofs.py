"""Checks on the trained model itself: that it listens, and that its export is the same model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from eartune.core.errors import EartuneError
from eartune.models.hearing import Hearing
from eartune.models.speech_lm import SpeechLM
from eartune.training.batches import make_batch
from eartune.training.corpus import Lesson
from eartune.training.loss import token_losses
from eartune.workflows.run.checks import Checks

_ROWS_IN_BATCH = 8
# How much higher the loss is on another row's audio.
_DEAF_BELOW, _DOUBTFUL_BELOW = 1.01, 1.1


@dataclass(frozen=True)
class Losses:
    """Token losses of some dev rows with their own audio, and with that of a row that has another answer."""

    own_audio: Tensor
    other_audio: Tensor | None


@torch.no_grad()
def measure_losses(model: SpeechLM, lessons: Sequence[Lesson], hearing: Hearing, shuffle: bool) -> Losses:
    model.eval()
    own, other = [], []
    for start in range(0, len(lessons), _ROWS_IN_BATCH):
        group = lessons[start : start + _ROWS_IN_BATCH]
        clips = [hearing.hear([hearing.fetch(clip) for clip in lesson.request.audio]) for lesson in group]
        own.append(_losses(model, group, clips))
        donors = [_donor(group, index) for index in range(len(group))]
        if shuffle:
            swapped = [replace(lesson, samples=group[at].samples) for lesson, at in zip(group, donors, strict=True)]
            other.append(_losses(model, swapped, [clips[at] for at in donors]))
    differ = shuffle and len({lesson.target for lesson in lessons}) > 1
    return Losses(torch.cat(own), torch.cat(other) if differ else None)


def check_listening(losses: Losses, checks: Checks) -> bool:
    if losses.other_audio is None:
        checks.add("Listening", "warning", "Whether the model listens was not measured: dev has only one answer.")
        return True
    own, other = float(losses.own_audio.mean()), float(losses.other_audio.mean())
    figures = f"Dev loss is {own:.3f} with the right audio and {other:.3f} with shuffled audio"
    if other < _DEAF_BELOW * own:
        advice = "Check that each row's audio and text belong together, or train on more rows or for more epochs."
        checks.add("Listening", "failed", f"{figures}: the model ignores its audio. {advice}")
        return False
    barely = other < _DOUBTFUL_BELOW * own
    checks.add("Listening", "warning" if barely else "passed", f"{figures}: the model {'barely ' * barely}listens.")
    return True


def note_four_bit(four_bit: Losses, full: Losses, checks: Checks) -> None:
    """The adapter learnt beside rounded weights, and is merged into ones that were not."""
    trained, merged = float(four_bit.own_audio.mean()), float(full.own_audio.mean())
    figures = f"Dev loss is {trained:.3f} on the 4-bit weights that trained and {merged:.3f} on the full-precision ones"
    if merged > 1.25 * trained + 0.05:
        checks.add("4-bit training", "warning", f"{figures}. The adapter relies on the rounding: try without it.")
    else:
        checks.add("4-bit training", "passed", f"{figures}, which are exported and give every score here.")


def check_export(
    base: Tensor, selected: Tensor, exported: Tensor, texts: Sequence[tuple[str, str]], exact: bool, checks: Checks
) -> None:
    """The tensors are token losses of the same rows. `texts` pairs the checkpoint's output with the export's."""
    drift, trained = float((exported - selected).abs().mean()), float((selected - base).abs().mean())
    same = sum(before == after for before, after in texts)
    figures = (
        f"{same} of {len(texts)} outputs are the selected checkpoint's, and its token losses differ from it by "
        f"{drift:.1e} on average, where training moved them by {trained:.1e}"
    )
    # Merging rounds differently from adding the adapter's output. In bfloat16 that flips some close calls.
    faithful = drift <= 1e-3 and same >= 0.9 * len(texts) if exact else drift <= 0.02 + 0.1 * trained
    if not faithful or not drift < trained / 2:
        raise EartuneError(
            f"the export is not the model that was trained, so it was discarded. Reloaded, {figures}. The checkpoints "
            "are kept. Try dtype=float32, and please report this."
        )
    checks.add("Export", "passed", f"The export was reloaded from disk with every tensor in place. {figures}.")


def _donor(group: Sequence[Lesson], index: int) -> int:
    later = [(index + shift) % len(group) for shift in range(1, len(group))]
    return next((at for at in later if group[at].target != group[index].target), index)


def _losses(model: SpeechLM, lessons: Sequence[Lesson], clips: Sequence[Sequence[Tensor]]) -> Tensor:
    batch = make_batch(model, [lesson.tokens(model) for lesson in lessons], [])
    return token_losses(model, batch, [clip for row in clips for clip in row]).cpu()
