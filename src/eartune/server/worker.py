"""The thread that runs one model's engine for all requests."""

import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

from eartune.audio.decode import load_audio
from eartune.core.errors import EartuneError
from eartune.core.progress import warn
from eartune.core.records import FinishReason
from eartune.decoding.backends.builtin import Feed, Ready
from eartune.decoding.generation import Generation
from eartune.models.audio_encoder import EncoderInput

# After this long with nothing to do, the engine gives its cache back.
_IDLE_SECONDS = 30


@dataclass(eq=False)
class Ticket:
    """A job as its request sees it. `wake` is called from the engine's thread: at the end, or if `live`, each token."""

    generation: Generation
    wake: Callable[[], None]
    live: bool
    tokens: list[int] = field(default_factory=list)
    finish_reason: FinishReason | None = None
    failed: bool = False


class Worker:
    def __init__(self, stream: Callable[[Feed, int], Iterator[Generation]], rows: int) -> None:
        self._stream, self._rows = stream, rows
        self._waiting: queue.SimpleQueue[Ticket | None] = queue.SimpleQueue()
        self._fed: dict[Generation, Ticket] = {}
        self._stopping = False
        self._thread = threading.Thread(target=self._work, name="engine", daemon=True)

    @contextmanager
    def running(self) -> Iterator[None]:
        self._thread.start()
        try:
            yield
        finally:
            self._stopping = True
            self._waiting.put(None)
            self._thread.join()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def slots_in_use(self) -> int:
        return len(self._fed)

    def submit(self, ticket: Ticket) -> None:
        self._waiting.put(ticket)

    def _work(self) -> None:
        while not self._stopping:
            if not self._decode(self._feed, self._rows):
                # Any of them may be the cause, or their number. Alone, only a job that is at fault fails again.
                for ticket in list(self._fed.values()):
                    self._decode_alone(ticket)

    def _decode_alone(self, ticket: Ticket) -> None:
        ticket.generation.tokens, ticket.generation.finish_reason = [], None
        once = iter([self._hand_over(ticket)])
        if not self._decode(lambda _idle: next(once, None), rows=1):
            self._fail(ticket)
        self._fed.pop(ticket.generation, None)

    def _decode(self, feed: Feed, rows: int) -> bool:
        """Whether the engine ran to the end of the feed."""
        try:
            for generation in self._stream(feed, rows):
                ticket = self._fed.pop(generation, None) if generation.finish_reason else self._fed.get(generation)
                if ticket and (ticket.live or generation.finish_reason) and not generation.cancelled:
                    ticket.tokens = list(generation.tokens)
                    ticket.finish_reason = generation.finish_reason
                    ticket.wake()
        except Exception as error:
            warn(f"decoding failed ({type(error).__name__}: {error}).")
            return False
        return True

    def _feed(self, idle: bool) -> Ready | None:
        self._fed = {generation: ticket for generation, ticket in self._fed.items() if not generation.cancelled}
        while not self._stopping:
            try:
                ticket = self._waiting.get(block=idle, timeout=_IDLE_SECONDS)
            except queue.Empty:
                break
            if ticket and (ready := self._hand_over(ticket)):
                return ready
        return None

    def _hand_over(self, ticket: Ticket) -> Ready | None:
        if ticket.generation.cancelled:
            return None
        try:
            waves = [EncoderInput(torch.from_numpy(load_audio(clip))) for clip in ticket.generation.request.audio]
        except (EartuneError, OSError):
            # A client that leaves takes its audio away, at any moment.
            self._fail(ticket)
            return None
        self._fed[ticket.generation] = ticket
        return ticket.generation, waves

    def _fail(self, ticket: Ticket) -> None:
        ticket.failed = True
        if not ticket.generation.cancelled:
            ticket.wake()
