"""Limits the requests that carry audio in number, size and slowness, and stops one whose client leaves."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from eartune.server.errors import ApiError
from eartune.server.metrics import Metrics
from eartune.server.scope import RequestScope

Handler = Callable[[Request, RequestScope], Awaitable[Response]]

STALL_SECONDS = 30
_CLIENT_LEFT = 499


class ServerLimits(NamedTuple):
    body_bytes: int
    audio_seconds: float
    # Those that are uploading, waiting or being answered.
    requests: int


class Limiter:
    """An ASGI application that answers each path with its handler."""

    def __init__(self, handlers: dict[str, Handler], limits: ServerLimits, metrics: Metrics) -> None:
        self._handlers, self._limits, self._metrics = handlers, limits, metrics
        self._open: set[RequestScope] = set()
        metrics.open_requests.set_function(lambda: len(self._open))

    async def __call__(self, connection: Scope, receive: Receive, send: Send) -> None:
        started = time.perf_counter()
        body = _Body(receive, self._limits.body_bytes)
        status = 500
        try:
            with RequestScope(self._limits.audio_seconds, self._metrics) as scope:
                async with anyio.create_task_group() as group:
                    group.start_soon(body.cancel_on_disconnect, group.cancel_scope)
                    with suppress(ClientDisconnect):
                        response = await self._handle(Request(connection, body.receive), body, scope)
                        await response(connection, body.receive, send)
                        scope.status = scope.status or response.status_code
                    group.cancel_scope.cancel()
            status = scope.status or _CLIENT_LEFT
        finally:
            self._metrics.requests.labels(connection["path"], status).inc()
            if status == 200:
                self._metrics.latency.labels(connection["path"]).observe(time.perf_counter() - started)

    async def _handle(self, request: Request, body: "_Body", scope: RequestScope) -> Response:
        try:
            body.require_room(int(request.headers.get("content-length", 0)))
            if (count := len(self._open)) >= self._limits.requests:
                raise ApiError(429, "queue_full", f"The server has its limit of {count} open requests. Try again soon.")
            self._open.add(scope)
            scope.callback(self._open.remove, scope)
            return await self._handlers[request.scope["path"]](request, scope)
        except ApiError as error:
            return error.response()


class _Body:
    """Counts the bytes as they come, since a chunked upload states no length."""

    def __init__(self, receive: Receive, most_bytes: int) -> None:
        self._receive, self._most_bytes = receive, most_bytes
        self._bytes = 0
        self._complete = anyio.Event()

    def require_room(self, size: int) -> None:
        if size > self._most_bytes:
            limit = f"this server's limit of {self._most_bytes / 1e6:g} MB"
            raise ApiError(413, "upload_too_large", f"The request is over {limit}. Compress the audio, or split it.")

    async def receive(self) -> Message:
        if self._complete.is_set():
            # From here on only `cancel_on_disconnect` listens.
            await anyio.sleep_forever()
        try:
            with anyio.fail_after(STALL_SECONDS):
                message = await self._receive()
        except TimeoutError:
            raise ApiError(408, "upload_stalled", f"No more of the upload came for {STALL_SECONDS} s.") from None
        self._bytes += len(message.get("body", b""))
        self.require_room(self._bytes)
        if not message.get("more_body"):
            self._complete.set()
        return message

    async def cancel_on_disconnect(self, scope: anyio.CancelScope) -> None:
        await self._complete.wait()
        await self._receive()
        scope.cancel()
