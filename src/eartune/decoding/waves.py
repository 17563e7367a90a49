"""Decodes audio that is in memory, with prompts that the caller shapes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eartune.core.records import SAMPLE_RATE, TOKENS_PER_SECOND, Request
from eartune.data.general_audio import Spoken
from eartune.decoding.backends.builtin import TorchBackend
from eartune.decoding.drafts import START, as_characters
from eartune.decoding.generation import Generation, cap_for
from eartune.decoding.rules import History, LogitRule
from eartune.models.audio_encoder import AudioEncoder, EncoderInput
from eartune.models.scoring import Question
from eartune.models.speech_lm import SpeechLM
from eartune.models.token_row import TokenRow

_NO_SPEECH, _LEAST_LOG_PROB = 0.6, -1.0

Texts = Sequence[str | None]


class Heard(NamedTuple):
    """A clip after the encoder."""

    encoded: Tensor
    samples: int


class WaveDecoder:
    """`asked` is a request for a transcript, without audio. With `training`, clips are encoded as training does it."""

    def __init__(
        self, model: SpeechLM, asked: Request, training: bool = False, tokens_per_second: float = TOKENS_PER_SECOND
    ) -> None:
        self.model, self._asked, self._tokens_per_second = model.eval(), asked, tokens_per_second
        self._encoder = AudioEncoder(model, training=training)
        self.timestamps = model.timestamps
        self._language_of = {token: name for name, token in model.processor.language_tokens.items()}
        self.detects_language = bool(self.timestamps and self._language_of)

    @torch.no_grad()
    def hear(self, waves: Sequence[np.ndarray]) -> list[Heard]:
        encoded = self._encoder.encode([EncoderInput(torch.from_numpy(wave)) for wave in waves])
        return [Heard(frames, len(wave)) for frames, wave in zip(encoded, waves, strict=True)]

    def row(self, clip: Heard, language: str | None, timed: bool = False, previous: Sequence[int] = ()) -> TokenRow:
        row = self.model.processor.row(replace(self._asked, language=language), [clip.samples])
        if times := self.timestamps:
            return times.after(previous, times.timed(row) if timed else row)
        return row

    def write(self, rows: Sequence[TokenRow], clips: Sequence[Heard], texts: Texts = ()) -> list[Generation]:
        """`texts` are what is likely to be written, which only saves time."""
        return self._decode([self._generation(*pair) for pair in zip_longest(rows, texts)], clips)

    def transcribe(self, clips: Sequence[Heard], spoken: Sequence[Spoken]) -> list[tuple[str, str | None]]:
        """Each clip's text in its own language, if that is known, and the language that the model takes it for."""
        processor = self.model.processor
        if not self.detects_language:
            rows = [self.row(clip, each.language) for clip, each in zip(clips, spoken, strict=True)]
            answers = self.write(rows, clips, [each.text for each in spoken])
            return [(processor.text(answer.tokens), None) for answer in answers]
        tokens, chosen = list(self._language_of), dict[int, str]()

        def note_language(logits: Tensor, histories: Sequence[History]) -> Tensor:
            """Before the known language is forced in its place, so that one pass gives both."""
            for own, history in zip(logits, histories, strict=True):
                if not history.tokens:
                    chosen[id(history.row)] = self._language_of[tokens[int(own[tokens].argmax())]]
            return logits

        answers = []
        for clip, each in zip(clips, spoken, strict=True):
            row, opening = self.row(clip, None), self.row(clip, each.language).prompt[1:]
            row = replace(row, forced=row.forced | dict(enumerate(opening)))
            answers.append(self._generation(row, each.text, opening))
        self._decode(answers, clips, [note_language])
        return [(processor.text(answer.tokens), chosen[id(answer.row)]) for answer in answers]

    def _generation(self, row: TokenRow, text: str | None = None, opening: Sequence[int] = ()) -> Generation:
        processor = self.model.processor
        # A timed answer opens with a time, which the text does not have.
        draft = START * (not row.timed) + as_characters([*opening, *processor.answer_ids(self._asked, text or "")[:-1]])
        cap = cap_for(row, processor, self._tokens_per_second)
        return Generation(self._asked, row, cap, processor.stop_ids, draft=draft)

    def _decode(
        self, answers: list[Generation], clips: Sequence[Heard], rules: Sequence[LogitRule] = ()
    ) -> list[Generation]:
        backend = TorchBackend(self.model, self._encoder, rules=rules)
        ready = ((each, [EncoderInput(clip.encoded, encoded=True)]) for each, clip in zip(answers, clips, strict=True))
        if answers:
            slots = min(len(answers), backend.rows_for(max(len(each.row.prompt) + each.cap for each in answers)))
            for _ in backend.stream(lambda _idle: next(ready, None), slots):
                pass
        return answers

    def languages(self, clips: Sequence[Heard]) -> list[str | None]:
        if not self.detects_language:
            return [None] * len(clips)
        asked = [replace(self._generation(self.row(clip, None)), cap=1) for clip in clips]
        return [self._language_of[each.tokens[0]] for each in self._decode(asked, clips)]

    def is_silence(self, answer: Generation, clip: Heard) -> bool:
        """Whether Whisper's runtimes would drop the answer: no speech is likely, and its words are not."""
        times = self.timestamps
        assert times
        (score,) = self.model.score([Question(answer.row.from_start(), [clip.encoded], [[times.no_speech]])])
        if np.exp(score.log_probs[0]) <= _NO_SPEECH:
            return False
        (score,) = self.model.score([Question(answer.row, [clip.encoded], [[*answer.tokens, times.terminator]])])
        return bool(score.log_probs.mean() <= _LEAST_LOG_PROB)

    def read_in_turn(
        self, recordings: Sequence[np.ndarray], languages: Sequence[str | None], texts: Texts = ()
    ) -> list[list[str]]:
        """Each recording's segments, as Whisper's runtimes get them.

        A window starts where the last one's finished segments end, and is given their text. Runtimes sample again after
        a loop. Here the text before it is only forgotten, as it is there.
        """
        times = self.timestamps
        assert times
        processor, window = self.model.processor, int(self.model.processor.window_seconds * SAMPLE_RATE)
        segments: list[list[str]] = [[] for _ in recordings]
        previous: list[list[int]] = [[] for _ in recordings]
        places, spoken = [0] * len(recordings), list(languages)
        while going := [at for at, wave in enumerate(recordings) if places[at] < len(wave)]:
            clips = self.hear([recordings[at][places[at] : places[at] + window] for at in going])
            for at, clip in zip(going, clips, strict=True):
                spoken[at] = spoken[at] or self.languages([clip])[0]
            rows = [self.row(clip, spoken[at], True, previous[at]) for at, clip in zip(going, clips, strict=True)]
            answers = self.write(rows, clips, texts and [texts[at] for at in going])
            for at, clip, answer in zip(going, clips, answers, strict=True):
                finished, resume = ([], None) if self.is_silence(answer, clip) else times.read(answer.tokens)
                finished = [tokens for tokens in finished if processor.text(times.words(tokens))]
                segments[at] += [processor.text(times.words(tokens)) for tokens in finished]
                looped = answer.finish_reason == "length"
                previous[at] = [] if looped else previous[at] + [token for tokens in finished for token in tokens]
                # At least a second, so that a damaged model cannot take 1,500 turns over one window.
                places[at] += max(SAMPLE_RATE, round(resume * SAMPLE_RATE)) if resume else window
        return segments
