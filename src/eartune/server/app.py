"""The routes."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from eartune.server.access import Access
from eartune.server.chat import complete
from eartune.server.errors import ApiError
from eartune.server.limiter import Handler, Limiter, ServerLimits
from eartune.server.metrics import Metrics
from eartune.server.served import ServedModel, pick
from eartune.server.transcriptions import transcribe

_PAGE = {"/": "index.html", "/page.js": "page.js", "/marks.js": "marks.js", "/page.css": "page.css"}
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; media-src blob:; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def build_app(models: Sequence[ServedModel], limits: ServerLimits, key: str | None) -> ASGIApp:
    """The first model is the one that is served. A second is its base."""
    metrics = Metrics(models)
    started = int(time.time())

    def described(model: ServedModel) -> dict[str, Any]:
        asked = {"task": model.task, "prompt": model.default.prompt, "language": model.default.language}
        takes = {
            "follows_prompts": model.processor.follows_prompts,
            "max_upload_bytes": limits.body_bytes,
            "max_seconds": limits.audio_seconds,
        }
        return {"id": model.name, "object": "model", "created": started, "owned_by": "eartune", **asked, **takes}

    async def list_models(_: Request) -> Response:
        return JSONResponse({"object": "list", "data": [described(model) for model in models]})

    async def one_model(request: Request) -> Response:
        return JSONResponse(described(pick(models, request.path_params["name"])))

    async def health(_: Request) -> Response:
        alive = all(model.worker.alive for model in models)
        return JSONResponse({"status": "ok" if alive else "engine stopped"}, 200 if alive else 503)

    async def read_metrics(_: Request) -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    handlers: dict[str, Handler] = {
        "/v1/audio/transcriptions": partial(transcribe, models),
        "/v1/chat/completions": partial(complete, models),
    }
    limiter = Limiter(handlers, limits, metrics)
    routes = [
        *(Route(path, limiter, methods=["POST"]) for path in handlers),
        Route("/v1/models", list_models),
        Route("/v1/models/{name:path}", one_model),
        Route("/health", health),
        Route("/metrics", read_metrics),
        *(Route(path, _page) for path in _PAGE),
    ]
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys((HTTPException, ApiError, Exception), _on_error))
    return Access(app, key, public={*_PAGE, "/health"})


async def _page(request: Request) -> Response:
    return FileResponse(Path(__file__).parent / "page" / _PAGE[request.scope["path"]], headers=_PAGE_HEADERS)


async def _on_error(_: Request, error: Exception) -> Response:
    if isinstance(error, ApiError):
        return error.response()
    if isinstance(error, HTTPException):
        advice = "POST to /v1/audio/transcriptions or /v1/chat/completions, or GET /v1/models, /health or /metrics."
        return ApiError(error.status_code, "unknown_route", f"{error.detail}. {advice}").response()
    return ApiError(500, "internal_error", "The server failed. Its log says why.").response()
