"""What one request holds: its audio on disk and its decoding. Both are released when the request ends."""

import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

from starlette.concurrency import run_in_threadpool
from starlette.responses import StreamingResponse

from eartune.audio.files import TooLongError, decode_upload
from eartune.core.errors import EartuneError
from eartune.core.files import json_line
from eartune.core.records import AudioRef, Request
from eartune.server.answer import Answer
from eartune.server.errors import ApiError
from eartune.server.metrics import Metrics
from eartune.server.served import ServedModel


class RequestScope(ExitStack):
    def __init__(self, most_seconds: float, metrics: Metrics) -> None:
        super().__init__()
        self._most_seconds, self._metrics = most_seconds, metrics
        self.seconds = 0.0
        # For the metrics, once the response is complete. A stream can fail after it has sent a 200.
        self.status: int | None = None

    def save_audio(self, upload: IO[bytes], param: str) -> AudioRef:
        """Blocks, so it belongs in a thread. The content alone decides how the upload is read, never its name."""
        try:
            folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="eartune-upload-")))
            with (received := folder / "upload").open("wb") as out:
                shutil.copyfileobj(upload, out)
            if not received.stat().st_size:
                raise EartuneError("the audio is empty (0 bytes).", received)
            self.seconds += decode_upload(received, folder / "audio.wav", self._most_seconds - self.seconds)
        except TooLongError:
            message = f"The audio lasts longer than this server's limit of {self._most_seconds:g} s. Send it in parts."
            raise ApiError(413, "audio_too_long", message, param) from None
        except (EartuneError, OSError) as error:
            if isinstance(error, EartuneError) and error.file:
                raise ApiError(400, "invalid_audio", error.message, param) from None
            raise ApiError(507, "disk_full", "The server has no room for the audio. Try again later.") from None
        return AudioRef(str(folder / "audio.wav"))

    async def ask(self, model: ServedModel, request: Request, live: bool, most_tokens: int | None = None) -> Answer:
        answer = Answer(model, await run_in_threadpool(model.split, request), live, most_tokens)
        self._metrics.audio_seconds.labels(model.name).inc(self.seconds)
        self.callback(lambda: self._metrics.output_tokens.labels(model.name).inc(answer.output_tokens))
        self.callback(answer.cancel)
        return answer

    def stream(self, events: AsyncIterator[dict[str, Any]]) -> StreamingResponse:
        async def lines() -> AsyncIterator[bytes]:
            try:
                async for event in events:
                    yield b"data: " + json_line(event) + b"\n"
                self.status = 200
            except ApiError as error:
                self.status = error.status
                yield b"data: " + json_line(error.body) + b"\n"
            yield b"data: [DONE]\n\n"

        # The second header stops nginx from holding events back.
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        return StreamingResponse(lines(), media_type="text/event-stream", headers=headers)
