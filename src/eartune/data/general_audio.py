"""General audio, which needs no labels: part of it anchors a model to its base, and the rest shows what was kept."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eartune.audio.decode import count_samples, load_audio
from eartune.audio.pauses import split_at_pauses
from eartune.core.errors import EartuneError
from eartune.core.parallel import prefetch
from eartune.core.progress import progress
from eartune.core.records import SAMPLE_RATE, TOKENS_PER_SECOND, AudioRef, Example
from eartune.data.blend import seeded
from eartune.data.origin import SYNTHETIC, is_marked

_HELD_OUT_SHARE, _MOST_HELD_OUT_SECONDS, _MOST_HELD_OUT_CLIPS = 0.2, 420, 120
_PIECE_SECONDS, _FEWEST_PIECES = 15.0, 5


class Spoken(NamedTuple):
    """A clip in memory."""

    wave: np.ndarray
    language: str | None
    text: str | None

    @property
    def seconds(self) -> float:
        return len(self.wave) / SAMPLE_RATE


@dataclass(frozen=True)
class GeneralAudio:
    """Each is read as it is needed, and any opening of `anchor` is a fair sample."""

    anchor: Iterable[Spoken]
    held_out: Iterable[Spoken]
    synthetic: bool
    # The most that any of it needs. A lower cap ends a loop sooner.
    tokens_per_second: float = TOKENS_PER_SECOND


def from_rows(examples: Sequence[Example], longest_seconds: float) -> GeneralAudio:
    """A clip that is too long is cut at pauses, and its text is not used."""
    pieces: list[tuple[AudioRef, Example, str | None]] = []
    for example in examples:
        for clip in example.audio:
            fits = count_samples(clip) <= longest_seconds * SAMPLE_RATE
            own = [clip] if fits else split_at_pauses(clip, min(_PIECE_SECONDS, longest_seconds))
            has_text = fits and len(example.audio) == 1 and isinstance(example.text, str)
            pieces += [(piece, example, example.text if has_text else None) for piece in own]
    if len(pieces) < _FEWEST_PIECES:
        cause = "this is too little audio for --keep, some of which must be held out."
        raise EartuneError(f"{cause} Give a few minutes or more, or leave --keep out.", examples[0].file)
    pieces = [pieces[index] for index in seeded(0).permutation(len(pieces))]
    most = min(_MOST_HELD_OUT_CLIPS, round(_HELD_OUT_SHARE * len(pieces)))
    seconds = np.cumsum([count_samples(clip) / SAMPLE_RATE for clip, _, _ in pieces[:most]])
    held = int((seconds <= _MOST_HELD_OUT_SECONDS).sum())
    synthetic = all(is_marked(example.row, SYNTHETIC) for example in examples)
    return GeneralAudio(_load(pieces[held:]), _load(pieces[:held]), synthetic)


def first_seconds(clips: Iterable[Spoken], seconds: float, label: str | None = None) -> list[Spoken]:
    """With a `label`, it shows its progress."""
    taken = []
    with progress(label, round(seconds)) if label else nullcontext(lambda done: None) as advance:
        for clip in clips:
            taken.append(clip)
            advance(min(seconds, clip.seconds))
            if (seconds := seconds - clip.seconds) <= 0:
                break
    return taken


def _load(pieces: Sequence[tuple[AudioRef, Example, str | None]]) -> Iterator[Spoken]:
    return prefetch(lambda piece: Spoken(load_audio(piece[0]), piece[1].language, piece[2]), pieces)
