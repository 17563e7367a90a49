"""The chat rows of ms-swift and LLaMA-Factory, of one turn each."""

from typing import Any

from eartune.core.errors import EartuneError
from eartune.data.formats.lines import Row

AUDIO_MARK = "<audio>"

_FIELD_OF_ROLE = {"system": "system_prompt", "user": "context", "human": "context", "assistant": "text", "gpt": "text"}
_FIELD_OF_KEY = {"instruction": "context", "query": "context", "output": "text", "response": "text"}


def is_chat(names: tuple[str, ...]) -> bool:
    if "audios" in names:
        return any(name in names for name in ("messages", "conversations", *_FIELD_OF_KEY))
    return ("messages" in names or "conversations" in names) and "text" not in names


def flatten_chat(chat: Row) -> Row:
    row = {_FIELD_OF_KEY.get(key, key): value for key, value in chat.items()}
    if "instruction" in chat and (extra := row.pop("input", None)):
        row["context"] = f"{row['context']}\n{extra}"
    turns = row.pop("messages", None) or row.pop("conversations", None) or []
    clips: list[Any] = []
    try:
        fields = [_FIELD_OF_ROLE[turn.get("role") or turn["from"]] for turn in turns]
        contents = [_text(turn.get("content", turn.get("value")), clips) for turn in turns]
    except (KeyError, TypeError, AttributeError):
        raise EartuneError("each message needs a role (system, user or assistant) and text or audio.") from None
    if len(set(fields)) < len(fields) or row.get("history"):
        raise EartuneError("the chat has several turns. Give each question and its answer a row of their own.")
    return row | dict(zip(fields, contents, strict=True)) | ({"audios": clips} if clips else {})


def _text(content: Any, clips: list[Any]) -> str:
    """A message's text, with a mark for each clip that is listed among its parts."""
    if isinstance(content, str):
        return content
    parts = []
    for part in content:
        if part["type"] == "audio" and (clip := part.get("audio") or part.get("audio_url") or part.get("path")):
            clips.append(clip)
        parts.append(AUDIO_MARK if part["type"] == "audio" else part["text"])
    return "".join(parts)
