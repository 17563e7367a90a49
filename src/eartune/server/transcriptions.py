"""POST /v1/audio/transcriptions"""

import zlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, PlainTextResponse, Response

from eartune.core.records import AudioRef, Segment
from eartune.models.families.languages import language_name
from eartune.server.answer import Answer
from eartune.server.limits import TEXT_CHARACTERS
from eartune.server.refusal import Refusal, validated
from eartune.server.served import Served, pick
from eartune.server.visit import Visit
from eartune.text.subtitles import SUBTITLES

_MOST_FIELDS = 32


class _Fields(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: str | None = None
    prompt: Annotated[str, Field(max_length=TEXT_CHARACTERS)] | None = None
    language: Annotated[str, Field(max_length=40)] | None = None
    response_format: Literal["json", "text", "verbose_json", "srt", "vtt"] = "json"
    stream: bool = False
    timestamp_granularities: list[Literal["segment"]] = []
    chunking_strategy: Literal["auto"] = "auto"
    # Clients send it by habit. Decoding is greedy whatever it says.
    temperature: float = 0


async def transcribe(models: Sequence[Served], http: HttpRequest, visit: Visit) -> Response:
    fields, clip = await _read(http, visit)
    model, timed = pick(models, fields.model), fields.response_format not in ("json", "text")
    if fields.stream and timed:
        raise Refusal(400, "invalid_value", "Only the json and text formats are streamed.", "response_format")
    if fields.response_format in SUBTITLES and not model.split_seconds:
        raise Refusal(400, "invalid_value", f"A {model.task} model writes no subtitles.", "response_format")
    request = model.request(fields.prompt, None, fields.language)
    generations = await run_in_threadpool(model.generations, replace(request, timed=timed), [clip])
    answer = visit.ask(model, generations, fields.stream)
    if fields.stream:
        return visit.stream(_events(answer))

    await answer.finish()
    segments = [Segment(start=p.start, end=p.end, text=text) for p, text in zip(generations, answer.texts, strict=True)]
    if fields.response_format in SUBTITLES:
        kind = "text/vtt" if fields.response_format == "vtt" else "text/plain"
        return Response(SUBTITLES[fields.response_format](segments, visit.seconds), media_type=kind)
    if fields.response_format == "text":
        return PlainTextResponse(f"{answer.text}\n")
    usage = {"type": "duration", "seconds": round(visit.seconds, 3)}
    reply: dict[str, Any] = {"text": answer.text, "usage": usage, **_outcome(answer)}
    if timed:
        spoken = [(segment, tokens) for segment, tokens in zip(segments, answer.tokens, strict=True) if segment["text"]]
        reply |= {
            "task": "translate" if model.task == "translation" else "transcribe",
            "language": language_name(request.language or "unknown").lower(),
            "duration": usage["seconds"],
            "segments": [_described(index, *pair) for index, pair in enumerate(spoken)],
        }
    return JSONResponse(reply)


async def _read(http: HttpRequest, visit: Visit) -> tuple[_Fields, AudioRef]:
    try:
        async with http.form(max_files=1, max_fields=_MOST_FIELDS) as form:
            given = {key.removesuffix("[]"): form.getlist(key) if key.endswith("[]") else form[key] for key in form}
            if not isinstance(upload := given.pop("file", None), UploadFile):
                advice = "Upload the audio as 'file', in multipart/form-data. Paths and URLs are never opened."
                raise Refusal(400, "missing_file", advice, "file")
            return validated(_Fields, given), await visit.take(upload.file, "file")
    except HTTPException as error:
        raise Refusal(400, "invalid_form", error.detail) from None


async def _events(answer: Answer) -> AsyncIterator[dict[str, Any]]:
    async for delta in answer.deltas():
        yield {"type": "transcript.text.delta", "delta": delta}
    counts = {"input_tokens": answer.input_tokens, "output_tokens": answer.output_tokens}
    usage = {"type": "tokens", **counts, "total_tokens": sum(counts.values())}
    yield {"type": "transcript.text.done", "text": answer.text, "usage": usage, **_outcome(answer)}


def _outcome(answer: Answer) -> dict[str, Any]:
    """What eartune adds to OpenAI's fields."""
    return {"finish_reason": answer.finish_reason, **answer.scores}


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
