"""One model behind the server: how it is asked, and what it can take."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from eartune.audio.decode import count_samples
from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE, AudioRef, Request
from eartune.decoding.backends.builtin import Feed, TorchBackend
from eartune.decoding.decoder import Decoder
from eartune.decoding.generation import SPARE_TOKENS, Generation
from eartune.decoding.labels import LabelDecoder
from eartune.models.processor import AUDIO
from eartune.models.token_row import TokenRow
from eartune.server.errors import ApiError
from eartune.server.worker import Worker

BASE = "base"
# Longer text is refused before it is tokenized.
TEXT_CHARACTERS = 20_000
# For a prompt and a system prompt together, beyond those that the model was trained with. Every slot of the key-value
# cache grows to the longest row, so one long prompt would cost memory for all.
_PROMPT_TOKENS = 512


@dataclass(eq=False)
class LabelGeneration(Generation):
    """A whole request to a model with a closed set of labels, in however many windows it is scored."""

    text: str = ""
    scores: dict[str, Any] = field(default_factory=dict)


class ServedModel:
    """`default` is the request that `eval` would make for a row with no prompt or language of its own."""

    def __init__(self, name: str, task: str, default: Request, decoder: Decoder[TorchBackend], seconds: float) -> None:
        self.name, self.task, self.default, self._decoder = name, task, default, decoder
        self.processor = processor = decoder.processor
        self.split_seconds = decoder.limits.split_seconds
        whole_seconds = seconds if processor.takes_long_clips else min(seconds, processor.window_seconds)
        longest = self.split_seconds or whole_seconds
        row = processor.row(default, [round(longest * SAMPLE_RATE)])
        self._most_text = _text_tokens(row) + _PROMPT_TOKENS
        answer = SPARE_TOKENS + math.ceil(decoder.limits.tokens_per_second * longest)
        self._most_positions = min(processor.max_positions, len(row.prompt) + _PROMPT_TOKENS + answer)
        stream = self._stream_labels if isinstance(decoder, LabelDecoder) else decoder.backend.stream
        self.worker = Worker(stream, decoder.backend.rows_for(self._most_positions))

    def request(self, clips: Sequence[AudioRef], **given: Any) -> Request:
        """Fields that are given as None or empty keep their defaults."""
        return replace(self.default, audio=tuple(clips), **{name: value for name, value in given.items() if value})

    def split(self, request: Request) -> list[Generation]:
        """It reads the audio, so it belongs in a thread."""
        try:
            pieces = self._decoder.split(request)
        except EartuneError as error:
            raise ApiError(400, "invalid_value", error.message.removeprefix(f"row {request.id}: ")) from None
        for piece in pieces:
            if (over := _text_tokens(piece.row) - self._most_text) > 0:
                advice = f"It may be {_PROMPT_TOKENS} tokens longer than the one that the model was trained with."
                raise ApiError(400, "prompt_too_long", f"The prompt is {over} tokens too long. {advice}", "prompt")
            if len(piece.row.prompt) + piece.cap > self._most_positions:
                raise ApiError(413, "audio_too_long", "These clips are too long to hear together. Send one at a time.")
        if not isinstance(self._decoder, LabelDecoder):
            return pieces
        seconds = sum(map(count_samples, request.audio)) / SAMPLE_RATE
        return [LabelGeneration(request, pieces[0].row, pieces[0].cap, pieces[0].stop_ids, end=seconds)]

    def _stream_labels(self, feed: Feed, rows: int) -> Iterator[Generation]:
        """As `TorchBackend.stream`. Each batch is the requests that came while the last one was scored."""
        while True:
            batch: list[Any] = []
            while len(batch) < rows and (ready := feed(not batch)):
                batch.append(ready[0])
            if not batch:
                return
            for answer in self._decoder.generate([replace(each.request, id=str(n)) for n, each in enumerate(batch)]):
                done: LabelGeneration = batch[int(answer.id)]
                done.text, done.finish_reason = answer.text, answer.finish_reason
                done.tokens = self.processor.tokenize(answer.text)
                scores = {"scores": answer.scores or None, "label_score": answer.label_score}
                done.scores = {name: value for name, value in scores.items() if value is not None}
                yield done


def pick(models: Sequence[ServedModel], name: str | None) -> ServedModel:
    """Many clients always send "whisper-1", so every name but that of the base means the model that is served."""
    found = next((model for model in models if model.name == name), None)
    if not found and name == BASE:
        raise ApiError(404, "model_not_found", "This server has no base model. Start it with --base.", "model")
    return found or models[0]


def _text_tokens(row: TokenRow) -> int:
    return len(row.prompt) - row.prompt.count(AUDIO)
