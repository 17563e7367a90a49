"""One request's answer, as the model's worker decodes its pieces."""

import asyncio
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from eartune.core.records import FinishReason, Segment
from eartune.decoding.generation import Generation
from eartune.models.processor import Processor
from eartune.server.errors import ApiError
from eartune.server.served import LabelGeneration, ServedModel
from eartune.server.worker import Pending
from eartune.text.join import join_pieces

# The worker has this many pieces of one upload at a time, so a long recording does not hold up short ones.
_PIECES_AHEAD = 16


class Answer:
    """`tokens` and `segments` have an entry for each piece that has finished, in order."""

    def __init__(self, model: ServedModel, pieces: Sequence[Generation], live: bool, most_tokens: int | None) -> None:
        self._model, self._most_tokens = model, most_tokens or sys.maxsize
        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()
        # A family that rewrites its text, as by removing a preamble, may take back what it has written so far.
        live = live and type(model.processor).text is Processor.text
        self._pending = [Pending(piece, self._wake, live) for piece in pieces]
        self.input_tokens = sum(len(piece.row.prompt) for piece in pieces)
        self.tokens: list[list[int]] = []
        self.segments: list[Segment] = []
        self.finish_reason: FinishReason = "stop"
        # `scores` and `label_score` as in a predictions file, if the model has a closed set of labels.
        self.scores: dict[str, Any] = {}
        for piece in pieces:
            piece.cap = min(piece.cap, self._most_tokens)

    @property
    def text(self) -> str:
        return join_pieces(segment["text"] for segment in self.segments)

    @property
    def output_tokens(self) -> int:
        return sum(map(len, self.tokens))

    def cancel(self) -> None:
        for pending in self._pending:
            pending.generation.cancelled = True

    async def finish(self) -> None:
        async for _ in self._progress():
            pass

    async def deltas(self) -> AsyncIterator[str]:
        """They add up to `text`."""
        sent = ""
        async for unfinished in self._progress():
            # A character may be spread over tokens, and a piece's first characters decide how it is joined.
            partial = self._model.processor.text(unfinished).rstrip("\ufffd").rstrip()
            text = join_pieces([self.text, partial if len(partial) > 1 else ""])
            if len(text) > len(sent) and text.startswith(sent):
                yield text[len(sent) :]
                sent = text

    async def _progress(self) -> AsyncIterator[list[int]]:
        """Each time that there is more text, yield the tokens of the first unfinished piece."""
        unsubmitted = iter(self._pending)
        for index, pending in enumerate(self._pending):
            for ahead in islice(unsubmitted, 1 if index else _PIECES_AHEAD):
                self._model.worker.submit(ahead)
            room = self._most_tokens - self.output_tokens
            while not pending.finish_reason:
                if pending.failed:
                    raise ApiError(500, "decoding_failed", "The model failed on this audio. The server's log says why.")
                await self._woken.wait()
                self._woken.clear()
                if pending.live:
                    yield pending.tokens[:room]
            cut_off = len(pending.tokens) >= room
            self._add(pending.generation, pending.tokens[:room], cut_off)
            if cut_off or pending.finish_reason == "length":
                self.finish_reason = "length"
            yield []
            if cut_off:
                return

    def _add(self, piece: Generation, tokens: list[int], cut_off: bool) -> None:
        text = self._model.processor.text(tokens)
        if isinstance(piece, LabelGeneration):
            text = text if cut_off else piece.text
            self.scores = piece.scores
        self.tokens.append(tokens)
        self.segments.append(Segment(start=piece.start, end=piece.end, text=text))

    def _wake(self) -> None:
        # The loop is closed if the server was stopped without draining.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._woken.set)
