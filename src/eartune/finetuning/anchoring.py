"""Makes the anchor: general audio is joined into windows of every kind, and the base is asked about each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import batched
from typing import NamedTuple

import numpy as np
import torch

from eartune.audio.joining import join_in_turn, mix
from eartune.audio.non_speech import non_speech
from eartune.core.progress import progress
from eartune.core.records import SAMPLE_RATE
from eartune.data.blend import seeded
from eartune.data.general_audio import Spoken
from eartune.decoding.waves import WaveDecoder
from eartune.models.adapt.parts import trainable
from eartune.models.audio_encoder import EncoderInput
from eartune.text.join import join_pieces
from eartune.training.anchor import AnchorRow, ask_teacher
from eartune.training.defaults import WINDOW_SHARES

_NON_SPEECH_SHARE = 0.08
_WINDOWS_AT_ONCE = 32


class _Window(NamedTuple):
    wave: np.ndarray
    language: str | None
    text: str | None
    timed: bool
    after_text: bool
    has_speech: bool = True


def anchor_rows(base: WaveDecoder, clips: Sequence[Spoken], longest: int, seed: int) -> list[AnchorRow]:
    """Along the base's own greedy answer, and from Whisper's choice of language on. `longest` is in samples."""
    model, rng = base.model, seeded(seed, 8)
    # Only Whisper has a verdict that nobody speaks. What other models write for noise is not worth keeping.
    windows = [each for each in _windows(clips, longest, rng) if each.has_speech or base.timestamps]
    shuffled = (windows[index] for index in rng.permutation(len(windows)))
    encoder_trains = bool(trainable(model.parts()["encoder"]))
    written: dict[str | None, list[int]] = defaultdict(list)
    rows = []
    with progress("Asking the base about general audio", len(windows)) as advance:
        for some in batched(shuffled, _WINDOWS_AT_ONCE):
            heard = base.hear([window.wave for window in some])
            detected = iter(base.languages([clip for each, clip in zip(some, heard, strict=True) if not each.language]))
            languages = [each.language or next(detected) for each in some]
            prompts = [
                base.row(clip, language, each.timed, written[language][-rng.integers(10, 200) :] * each.after_text)
                for each, clip, language in zip(some, heard, languages, strict=True)
            ]
            answers = base.write(prompts, heard, [each.text for each in some])
            for window, clip, language, answer in zip(some, heard, languages, answers, strict=True):
                row = replace(answer.row, target=[*answer.tokens, model.processor.terminator])
                if base.timestamps:
                    row = row.from_start()
                    if not window.has_speech:
                        # Only the verdict that nobody speaks is worth keeping, and not the words that follow it.
                        row = replace(row, target=row.target[:1])
                    elif answer.finish_reason == "stop":
                        written[language] += answer.tokens
                wave, encoded = EncoderInput(torch.from_numpy(window.wave)), EncoderInput(clip.encoded.cpu(), True)
                rows.append(AnchorRow(row, wave if encoder_trains else encoded, ask_teacher(model, row, clip.encoded)))
            advance(len(some))
    return rows


def _windows(clips: Sequence[Spoken], longest: int, rng: np.random.Generator) -> Iterator[_Window]:
    def window(clip: Spoken, cut_off: bool = False) -> _Window:
        timed = cut_off or rng.random() < WINDOW_SHARES["windows.timestamps"]
        return _Window(*clip, timed, rng.random() < WINDOW_SHARES["windows.previous_text"])

    to_join = defaultdict(list)
    for clip in clips:
        if rng.random() < WINDOW_SHARES["windows.joined"]:
            to_join[clip.language].append(clip)
        else:
            yield window(clip)
        if rng.random() < _NON_SPEECH_SHARE:
            sound = non_speech(min(longest, max(SAMPLE_RATE, len(clip.wave))), rng)
            yield window(Spoken(sound, clip.language, None))._replace(has_speech=False)
    for language, own in to_join.items():
        for joined in join_in_turn([len(clip.wave) for clip in own], longest, rng):
            wave = mix((own[at].wave for at in joined.clips), joined.starts, joined.samples)
            text = join_pieces(own[at].text or "" for at in joined.clips)
            yield window(Spoken(wave, language, text), joined.cut_off)
