"""One request's jobs, on their way through the engine that all requests share."""

import asyncio
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Any

from eartune.core.records import FinishReason, Prediction
from eartune.decoding.generation import Generation
from eartune.models.processor import Processor
from eartune.server.labels import LabelGeneration
from eartune.server.refusal import Refusal
from eartune.server.served import Served
from eartune.server.worker import Ticket
from eartune.text.join import join_pieces

# The engine has this many pieces of one upload at a time, so a long recording does not hold up short ones.
_PIECES_AHEAD = 16


class Answer:
    """`tokens` and `texts` have an entry for each job that has finished, in order."""

    def __init__(
        self, model: Served, generations: Sequence[Generation], live: bool, most_tokens: int | None = None
    ) -> None:
        self.model, self._generations, self._most_tokens = model, generations, most_tokens or sys.maxsize
        # A family that rewrites its text, as by removing a preamble, may take back what it has written so far.
        self._live = live and type(model.processor).text is Processor.text
        self._loop, self._woken = asyncio.get_running_loop(), asyncio.Event()
        self.tokens: list[list[int]] = []
        self.texts: list[str] = []
        self.finish_reason: FinishReason = "stop"
        self._labelled: Prediction | None = None
        for generation in generations:
            generation.cap = min(generation.cap, self._most_tokens)

    @property
    def text(self) -> str:
        return join_pieces(self.texts)

    @property
    def scores(self) -> dict[str, Any]:
        """As in a predictions file. There are none unless the model has a closed set of labels."""
        if not self._labelled or not self._labelled.scores:
            return {}
        odds = self._labelled.label_score
        return {"scores": self._labelled.scores} | ({} if odds is None else {"label_score": odds})

    @property
    def input_tokens(self) -> int:
        return sum(len(generation.row.prompt) for generation in self._generations)

    @property
    def output_tokens(self) -> int:
        return sum(map(len, self.tokens))

    def cancel(self) -> None:
        for generation in self._generations:
            generation.cancelled = True

    async def finish(self) -> None:
        async for _ in self._progress():
            pass

    async def deltas(self) -> AsyncIterator[str]:
        """They add up to `text`."""
        sent = ""
        async for unfinished in self._progress():
            # A character may be spread over tokens, and a piece's first characters decide how it is joined.
            partial = self.model.processor.text(unfinished).rstrip("\ufffd").rstrip()
            text = join_pieces([*self.texts, partial if len(partial) > 1 else ""])
            if len(text) > len(sent) and text.startswith(sent):
                yield text[len(sent) :]
                sent = text

    async def _progress(self) -> AsyncIterator[list[int]]:
        """Each time that there is more text: the tokens of the first job that is unfinished."""
        tickets = [Ticket(generation, self._wake, self._live) for generation in self._generations]
        submitted = 0
        for index, ticket in enumerate(tickets):
            for ahead in tickets[submitted : (submitted := index + _PIECES_AHEAD)]:
                self.model.worker.submit(ahead)
            room = self._most_tokens - self.output_tokens
            while not ticket.finish_reason:
                if ticket.failed:
                    raise Refusal(500, "decoding_failed", "The model failed on this audio. The server's log says why.")
                await self._woken.wait()
                self._woken.clear()
                if self._live:
                    yield ticket.tokens[:room]
            self.tokens.append(ticket.tokens[:room])
            spent = len(ticket.tokens) >= room
            self._labelled = ticket.generation.prediction if isinstance(ticket.generation, LabelGeneration) else None
            whole_label = self._labelled and not spent and self._labelled.text
            self.texts.append(whole_label or self.model.processor.text(self.tokens[-1]))
            if spent or ticket.finish_reason == "length":
                self.finish_reason = "length"
            yield []
            if spent:
                return

    def _wake(self) -> None:
        # The loop is closed if the server was stopped without draining.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._woken.set)
