"""One model behind the server: how it is asked, and what it can take."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from eartune.audio.decode import count_samples
from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE, AudioRef, Request
from eartune.decoding.backends.builtin import TorchBackend
from eartune.decoding.decoder import Decoder
from eartune.decoding.generation import SPARE_TOKENS, Generation
from eartune.decoding.labels import LabelDecoder
from eartune.models.processor import AUDIO, TokenRow
from eartune.server.labels import LabelGeneration, stream_labels
from eartune.server.limits import PROMPT_TOKENS
from eartune.server.refusal import Refusal
from eartune.server.worker import Worker

BASE = "base"


class Served:
    """`trained` is the request that `eval` would make for a row with no prompt or language of its own."""

    def __init__(self, name: str, task: str, trained: Request, decoder: Decoder[TorchBackend], seconds: float) -> None:
        processor = decoder.processor
        self.name, self.task, self.trained, self.processor = name, task, trained, processor
        self._decoder, self.split_seconds = decoder, decoder.limits.split_seconds
        longest = self.split_seconds or min(
            seconds, math.inf if processor.takes_long_clips else processor.window_seconds
        )
        row = processor.row(trained, [round(longest * SAMPLE_RATE)])
        self._most_text = _text_tokens(row) + PROMPT_TOKENS
        answer = SPARE_TOKENS + math.ceil(decoder.limits.tokens_per_second * longest)
        self._most_positions = min(processor.max_positions, len(row.prompt) + PROMPT_TOKENS + answer)
        self._scores = isinstance(decoder, LabelDecoder)
        stream = partial(stream_labels, decoder) if self._scores else decoder.backend.stream
        self.worker = Worker(stream, decoder.backend.rows_for(self._most_positions))

    def request(self, prompt: str | None, system_prompt: str | None, language: str | None) -> Request:
        own = self.trained
        return Request("", (), prompt or own.prompt, system_prompt or own.system_prompt, language or own.language)

    def generations(self, request: Request, clips: Sequence[AudioRef]) -> list[Generation]:
        """It reads the audio, so it belongs in a thread."""
        request = replace(request, audio=tuple(clips))
        try:
            generations = self._decoder.split(request)
        except EartuneError as error:
            raise Refusal(400, "invalid_value", error.message.removeprefix(f"row {request.id}: ")) from None
        for generation in generations:
            if (over := _text_tokens(generation.row) - self._most_text) > 0:
                advice = f"It may be {PROMPT_TOKENS} tokens longer than the one that the model was trained with."
                raise Refusal(400, "prompt_too_long", f"The prompt is {over} tokens too long. {advice}", "prompt")
            if len(generation.row.prompt) + generation.cap > self._most_positions:
                raise Refusal(413, "audio_too_long", "These clips are too long to hear together. Send one at a time.")
        if not self._scores:
            return generations
        first, seconds = generations[0], sum(map(count_samples, clips)) / SAMPLE_RATE
        return [
            LabelGeneration(
                replace(request, audio=()), first.row, first.cap, first.stop_ids, end=seconds, whole=request
            )
        ]


def pick(models: Sequence[Served], name: str | None) -> Served:
    """Many clients always send "whisper-1", so every name but that of the base means the model that is served."""
    found = next((model for model in models if model.name == name), None)
    if not found and name == BASE:
        raise Refusal(404, "model_not_found", "This server has no base model. Start it with --base.", "model")
    return found or models[0]


def _text_tokens(row: TokenRow) -> int:
    return len(row.prompt) - row.prompt.count(AUDIO)
