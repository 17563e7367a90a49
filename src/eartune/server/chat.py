"""POST /v1/chat/completions, for one question about audio."""

import base64
import io
import time
import uuid
from collections.abc import AsyncIterator, Sequence
from typing import Annotated, Any, Literal

import orjson
from pydantic import AliasPath, BaseModel, BeforeValidator, Field, PositiveInt
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from eartune.models.chat import CLIP_MARK
from eartune.server.answer import Answer
from eartune.server.errors import ApiError, validated
from eartune.server.scope import RequestScope
from eartune.server.served import TEXT_CHARACTERS, ServedModel, pick

# Decoding is greedy, and nothing is stored or billed, so these change nothing.
_IGNORED = {"temperature", "top_p", "seed", "user", "metadata", "store", "safety_identifier", "service_tier"}
_MOST_PARTS = 64
_CLIPS = 8


class _Text(BaseModel):
    type: Literal["text"]
    text: str


class _Audio(BaseModel):
    type: Literal["input_audio"]
    data: str = Field(validation_alias=AliasPath("input_audio", "data"))


def _as_parts(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class _Message(BaseModel):
    role: str
    content: Annotated[
        list[Annotated[_Text | _Audio, Field(discriminator="type")]],
        Field(max_length=_MOST_PARTS),
        BeforeValidator(_as_parts),
    ]


class _StreamOptions(BaseModel):
    include_usage: bool = False


class _Fields(BaseModel, extra="forbid"):
    messages: Annotated[list[_Message], Field(min_length=1, max_length=_MOST_PARTS)]
    model: str | None = None
    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    stream: bool = False
    stream_options: _StreamOptions = _StreamOptions()
    # Only the values that ask for nothing.
    n: Literal[1] = 1
    modalities: list[Literal["text"]] = []
    logprobs: Literal[False] = False
    frequency_penalty: Annotated[float, Field(ge=0, le=0)] = 0
    presence_penalty: Annotated[float, Field(ge=0, le=0)] = 0
    response_format: dict[Literal["type"], Literal["text"]] = {}


async def complete(models: Sequence[ServedModel], http: Request, scope: RequestScope) -> Response:
    fields = _read(await http.body())
    model = pick(models, fields.model)
    *opening, question = fields.messages
    instructions = [part for message in opening for part in message.content]
    if question.role != "user" or _audio_data(instructions) or {m.role for m in opening} - {"system", "developer"}:
        advice = "Send one user message, after a system message of text if you like."
        raise ApiError(400, "invalid_value", f"These models hold no conversation. {advice}", "messages")
    if not 1 <= len(encoded := _audio_data(question.content)) <= _CLIPS:
        raise ApiError(400, "invalid_value", f"Put 1 to {_CLIPS} 'input_audio' parts in the user message.", "messages")
    prompts = {"prompt": _prompt(question.content), "system_prompt": _prompt(instructions)}
    clips = [await run_in_threadpool(scope.save_audio, _decoded(data), "messages") for data in encoded]
    most_tokens = fields.max_completion_tokens or fields.max_tokens
    answer = await scope.ask(model, model.request(clips, **prompts), fields.stream, most_tokens)
    heading = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": model.name}
    if fields.stream:
        heading["object"] = "chat.completion.chunk"
        return scope.stream(_chunks(answer, heading, fields.stream_options.include_usage))
    await answer.finish()
    message = {"role": "assistant", "content": answer.text, "refusal": None}
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": answer.finish_reason, **answer.scores}
    return JSONResponse(heading | {"object": "chat.completion", "choices": [choice], "usage": _usage(answer)})


def _read(body: bytes) -> _Fields:
    try:
        given = orjson.loads(body)
    except orjson.JSONDecodeError:
        given = None
    if not isinstance(given, dict):
        raise ApiError(400, "invalid_json", "The body must be one JSON object, in UTF-8.")
    return validated(_Fields, {name: value for name, value in given.items() if name not in _IGNORED})


def _audio_data(parts: Sequence[_Text | _Audio]) -> list[str]:
    return [part.data for part in parts if isinstance(part, _Audio)]


def _prompt(parts: Sequence[_Text | _Audio]) -> str:
    """Audio goes where it went in training. Only text between several clips says where each belongs."""
    places = [index for index, part in enumerate(parts) if isinstance(part, _Audio)]
    mark = CLIP_MARK if places and places[-1] - places[0] >= len(places) else ""
    texts = [part.text if isinstance(part, _Text) else mark for part in parts]
    if len(prompt := "\n".join(filter(None, texts))) > TEXT_CHARACTERS:
        raise ApiError(400, "prompt_too_long", f"A message may have {TEXT_CHARACTERS:,} characters.", "messages")
    return prompt


def _decoded(data: str) -> io.BytesIO:
    try:
        return io.BytesIO(base64.b64decode("".join(data.split()), validate=True))
    except ValueError:
        advice = "'input_audio.data' must be the audio file in base64. Paths and URLs are never opened."
        raise ApiError(400, "invalid_audio", advice, "messages") from None


async def _chunks(answer: Answer, heading: dict[str, Any], with_usage: bool) -> AsyncIterator[dict[str, Any]]:
    def chunk(delta: dict[str, str], **outcome: Any) -> dict[str, Any]:
        return heading | {"choices": [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": None, **outcome}]}

    yield chunk({"role": "assistant", "content": ""})
    async for delta in answer.deltas():
        yield chunk({"content": delta})
    yield chunk({}, finish_reason=answer.finish_reason, **answer.scores)
    if with_usage:
        yield heading | {"choices": [], "usage": _usage(answer)}


def _usage(answer: Answer) -> dict[str, int]:
    counts = {"prompt_tokens": answer.input_tokens, "completion_tokens": answer.output_tokens}
    return counts | {"total_tokens": sum(counts.values())}
