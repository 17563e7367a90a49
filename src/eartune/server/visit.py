"""What one request holds: its audio on disk, and its place in the engine. Both go when the request ends."""

import shutil
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from starlette.concurrency import run_in_threadpool
from starlette.responses import StreamingResponse

from eartune.audio.files import TooLongError, decode_upload
from eartune.core.errors import EartuneError
from eartune.core.files import json_line
from eartune.core.records import AudioRef
from eartune.decoding.generation import Generation
from eartune.server.answer import Answer
from eartune.server.metrics import Metrics
from eartune.server.refusal import Refusal
from eartune.server.served import Served


class Visit:
    def __init__(self, ending: ExitStack, most_seconds: float, metrics: Metrics) -> None:
        self._ending, self._most_seconds, self._metrics = ending, most_seconds, metrics
        self._folder = Path(ending.enter_context(tempfile.TemporaryDirectory(prefix="eartune-upload-")))
        self._clips = 0
        self.seconds = 0.0
        # A stream has sent its status before it can fail.
        self.late_refusal: Refusal | None = None

    async def take(self, upload: IO[bytes], param: str) -> AudioRef:
        """The upload's name and stated type are never used: the content alone decides how it is read."""
        self._clips += 1
        target = self._folder / f"{self._clips}.wav"
        try:
            self.seconds += await run_in_threadpool(self._decode, upload, target)
        except TooLongError:
            message = f"The audio lasts longer than this server's limit of {self._most_seconds:g} s. Send it in parts."
            raise Refusal(413, "audio_too_long", message, param) from None
        except EartuneError as error:
            if not error.file:
                raise Refusal(507, "disk_full", "The server has no room for the audio. Try again later.") from None
            raise Refusal(400, "invalid_audio", error.message, param) from None
        return AudioRef(str(target))

    def ask(
        self, model: Served, generations: Sequence[Generation], live: bool, most_tokens: int | None = None
    ) -> Answer:
        answer = Answer(model, generations, live, most_tokens)
        self._ending.callback(lambda: self._metrics.count_work(model.name, self.seconds, answer.output_tokens))
        self._ending.callback(answer.cancel)
        return answer

    def stream(self, events: AsyncIterator[dict[str, Any]]) -> StreamingResponse:
        async def lines() -> AsyncIterator[bytes]:
            try:
                async for event in events:
                    yield b"data: " + json_line(event) + b"\n"
            except Refusal as refusal:
                self.late_refusal = refusal
                yield b"data: " + json_line(refusal.body) + b"\n"
            yield b"data: [DONE]\n\n"

        # The second header stops nginx from holding events back.
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        return StreamingResponse(lines(), media_type="text/event-stream", headers=headers)

    def _decode(self, upload: IO[bytes], target: Path) -> float:
        received = target.with_suffix("")
        with received.open("wb") as out:
            shutil.copyfileobj(upload, out)
        if not received.stat().st_size:
            raise EartuneError("the audio is empty (0 bytes).", received)
        return decode_upload(received, target, self._most_seconds - self.seconds)
