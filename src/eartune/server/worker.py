"""The thread that decodes with one model for all requests."""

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

# After this long with nothing to do, the back end frees its cache.
_IDLE_SECONDS = 30


@dataclass(eq=False)
class Pending:
    """A generation as its request sees it. The worker calls `wake` at its end, and if `live`, at each token."""

    generation: Generation
    wake: Callable[[], None]
    live: bool
    tokens: list[int] = field(default_factory=list)
    finish_reason: FinishReason | None = None
    failed: bool = False

    def fail(self) -> None:
        self.failed = True
        self.wake()


class Worker:
    def __init__(self, stream: Callable[[Feed, int], Iterator[Generation]], rows: int) -> None:
        self._stream, self._rows = stream, rows
        self._waiting: queue.SimpleQueue[Pending | None] = queue.SimpleQueue()
        self._fed: dict[Generation, Pending] = {}
        self._stopping = False
        self._thread = threading.Thread(target=self._work, name="decoding", daemon=True)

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

    def submit(self, pending: Pending) -> None:
        self._waiting.put(pending)

    def _work(self) -> None:
        while not self._stopping:
            if not self._decode(self._feed, self._rows):
                # Any of them may be the cause, or their number. Alone, only one that is at fault fails again.
                for pending in list(self._fed.values()):
                    self._decode_alone(pending)

    def _decode_alone(self, pending: Pending) -> None:
        pending.generation.tokens, pending.generation.finish_reason = [], None
        once = iter([self._load(pending)])
        if not self._decode(lambda _idle: next(once, None), rows=1):
            pending.fail()
        self._fed.pop(pending.generation, None)

    def _decode(self, feed: Feed, rows: int) -> bool:
        """Whether the back end ran to the end of the feed."""
        try:
            for generation in self._stream(feed, rows):
                pending = self._fed.pop(generation, None) if generation.finish_reason else self._fed.get(generation)
                if pending and (pending.live or generation.finish_reason):
                    pending.tokens = list(generation.tokens)
                    pending.finish_reason = generation.finish_reason
                    pending.wake()
        except Exception as error:
            warn(f"decoding failed ({type(error).__name__}: {error}).")
            return False
        return True

    def _feed(self, idle: bool) -> Ready | None:
        self._fed = {generation: pending for generation, pending in self._fed.items() if not generation.cancelled}
        while not self._stopping:
            try:
                pending = self._waiting.get(block=idle, timeout=_IDLE_SECONDS)
            except queue.Empty:
                break
            if pending and not pending.generation.cancelled and (ready := self._load(pending)):
                return ready
        return None

    def _load(self, pending: Pending) -> Ready | None:
        try:
            waves = [EncoderInput(torch.from_numpy(load_audio(clip))) for clip in pending.generation.request.audio]
        except (EartuneError, OSError):
            # A client that leaves takes its audio away, at any moment.
            pending.fail()
            return None
        self._fed[pending.generation] = pending
        return pending.generation, waves
