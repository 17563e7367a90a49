"""POST /v1/audio/transcriptions"""

import zlib
from collections.abc import AsyncIterator, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response

from eartune.core.records import AudioRef, Segment
from eartune.models.families.languages import language_name
from eartune.server.answer import Answer
from eartune.server.errors import ApiError, validated
from eartune.server.scope import RequestScope
from eartune.server.served import TEXT_CHARACTERS, ServedModel, pick
from eartune.text.subtitles import SUBTITLES

_MOST_FIELDS = 32


class _Fields(BaseModel, extra="forbid"):
    model: str | None = None
    prompt: Annotated[str, Field(max_length=TEXT_CHARACTERS)] | None = None
    language: Annotated[str, Field(max_length=40)] | None = None
    response_format: Literal["json", "text", "verbose_json", "srt", "vtt"] = "json"
    stream: bool = False
    timestamp_granularities: list[Literal["segment"]] = []
    chunking_strategy: Literal["auto"] = "auto"
    # Clients send it by habit. Decoding is greedy whatever it says.
    temperature: float = 0


async def transcribe(models: Sequence[ServedModel], http: Request, scope: RequestScope) -> Response:
    fields, clip = await _read(http, scope)
    model = pick(models, fields.model)
    timed = fields.response_format not in ("json", "text")
    if fields.stream and timed:
        raise ApiError(400, "invalid_value", "Only the json and text formats are streamed.", "response_format")
    if fields.response_format in SUBTITLES and not model.split_seconds:
        raise ApiError(400, "invalid_value", f"A {model.task} model writes no subtitles.", "response_format")
    request = model.request([clip], prompt=fields.prompt, language=fields.language, timed=timed)
    answer = await scope.ask(model, request, fields.stream)
    if fields.stream:
        return scope.stream(_events(answer))

    await answer.finish()
    if fields.response_format in SUBTITLES:
        kind = "text/vtt" if fields.response_format == "vtt" else "text/plain"
        return Response(SUBTITLES[fields.response_format](answer.segments, scope.seconds), media_type=kind)
    if fields.response_format == "text":
        return PlainTextResponse(f"{answer.text}\n")
    usage = {"type": "duration", "seconds": round(scope.seconds, 3)}
    reply = _reply(answer, usage)
    if timed:
        spoken = [(each, tokens) for each, tokens in zip(answer.segments, answer.tokens, strict=True) if each["text"]]
        reply |= {
            "task": "translate" if model.task == "translation" else "transcribe",
            "language": language_name(request.language or "unknown").lower(),
            "duration": usage["seconds"],
            "segments": [_described(index, *pair) for index, pair in enumerate(spoken)],
        }
    return JSONResponse(reply)


async def _read(http: Request, scope: RequestScope) -> tuple[_Fields, AudioRef]:
    try:
        async with http.form(max_files=1, max_fields=_MOST_FIELDS) as form:
            given = {key.removesuffix("[]"): form.getlist(key) if key.endswith("[]") else form[key] for key in form}
            if not isinstance(upload := given.pop("file", None), UploadFile):
                advice = "Upload the audio as 'file', in multipart/form-data. Paths and URLs are never opened."
                raise ApiError(400, "missing_file", advice, "file")
            return validated(_Fields, given), await run_in_threadpool(scope.save_audio, upload.file, "file")
    except HTTPException as error:
        raise ApiError(400, "invalid_form", error.detail) from None


async def _events(answer: Answer) -> AsyncIterator[dict[str, Any]]:
    async for delta in answer.deltas():
        yield {"type": "transcript.text.delta", "delta": delta}
    counts = {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens}
    usage = {"type": "tokens", **counts, "total_tokens": sum(counts.values())}
    yield {"type": "transcript.text.done", **_reply(answer, usage)}


def _reply(answer: Answer, usage: dict[str, Any]) -> dict[str, Any]:
    """`finish_reason` and the scores are eartune's additions to OpenAI's fields."""
    return {"text": answer.text, "usage": usage, "finish_reason": answer.finish_reason, **answer.scores}


def _described(index: int, segment: Segment, tokens: list[int]) -> dict[str, Any]:
    encoded = segment["text"].encode()
    return {
        "id": index,
        # In frames of 10 ms, as Whisper counts.
        "seek": round(segment["start"] * 100),
        **segment,
        "tokens": tokens,
        "temperature": 0.0,
        "compression_ratio": len(encoded) / len(zlib.compress(encoded)),
        # Not measured, and a made-up number would pass a client's filter as confidence.
        "avg_logprob": None,
        "no_speech_prob": None,
    }
