"""Splits requests, caps their answers and joins the pieces, whichever back end computes the tokens."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

from eartune.core.records import Prediction, Request, Segment
from eartune.decoding.drafts import START, as_characters
from eartune.decoding.generation import SPARE_TOKENS, Generation, Limits, split_request
from eartune.models.processor import Processor
from eartune.text.join import join_pieces

# A back end sorts this many pieces by length, which bounds memory and the wait for the first answer.
_PIECES_TOGETHER = 4096


class Backend(Protocol):
    @property
    def settings(self) -> dict[str, Any]:
        """What a report says about it."""
        ...

    def run(self, generations: Sequence[Generation]) -> Iterator[Generation]:
        """Yield each generation as it finishes."""
        ...


class Decoder[B: Backend]:
    def __init__(self, backend: B, processor: Processor, limits: Limits) -> None:
        self.backend, self.processor, self.limits = backend, processor, limits
        # Is told the seconds of audio of each piece that is done.
        self.on_progress: Callable[[float], None] = lambda seconds: None

    @property
    def settings(self) -> dict[str, Any]:
        cap = f"{SPARE_TOKENS} + {self.limits.tokens_per_second:g} tokens a second"
        return self.backend.settings | {"length_cap": cap, "split_seconds": self.limits.split_seconds}

    def split(self, request: Request) -> list[Generation]:
        """Raises an `EartuneError` for a request that the model cannot take."""
        return split_request(request, self.processor, self.limits)

    def generate(self, requests: Sequence[Request], drafts: Mapping[str, str] | None = None) -> Iterator[Prediction]:
        """Yield one prediction for each request, in the order in which they finish.

        `drafts` are earlier answers by request id. The nearer they are, the sooner the same predictions come.
        """
        waiting: dict[Generation, list[Generation]] = {}
        for request in requests:
            pieces = self.split(request)
            if not pieces:
                yield Prediction(request.id, "")
            self._give_draft(request, pieces, (drafts or {}).get(request.id, ""))
            waiting |= dict.fromkeys(pieces, pieces)
            if len(waiting) >= _PIECES_TOGETHER:
                yield from self._drain(waiting)
        yield from self._drain(waiting)

    def _drain(self, waiting: dict[Generation, list[Generation]]) -> Iterator[Prediction]:
        """`waiting` has all of its request's pieces for each piece."""
        for piece in self.backend.run(list(waiting)) if waiting else ():
            pieces = waiting.pop(piece)
            self.on_progress(piece.end - piece.start)
            if not any(each in waiting for each in pieces):
                yield self._join(pieces)

    def _join(self, pieces: Sequence[Generation]) -> Prediction:
        request = pieces[0].request
        segments = [Segment(start=each.start, end=each.end, text=self.processor.text(each.tokens)) for each in pieces]
        capped_at = next((each.start for each in pieces if each.finish_reason == "length"), None)
        return Prediction(
            request.id,
            join_pieces(segment["text"] for segment in segments),
            "stop" if capped_at is None else "length",
            segments=[segment for segment in segments if segment["text"] and request.timed],
            capped_at=capped_at,
        )

    def _give_draft(self, request: Request, pieces: Sequence[Generation], text: str) -> None:
        """The first piece starts where the text does. The others find their place in it as they go."""
        if text:
            draft = as_characters(self.processor.answer_ids(request, text)[:-1])
            for piece in pieces:
                piece.draft = START + draft if piece is pieces[0] else draft
