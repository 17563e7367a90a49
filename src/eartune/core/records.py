"""The records that pass from readers, through tasks and decoders, to metrics."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypedDict

SAMPLE_RATE = 16_000
# Enough for fast speech in a script that takes several tokens for each letter.
TOKENS_PER_SECOND = 25.0
# The default prompt for transcription. A model that has its own request for a transcript is sent that instead.
TRANSCRIBE = "Transcribe the audio."

FinishReason = Literal["stop", "length"]


class AudioRef(NamedTuple):
    """Where a clip is. `path` is absolute; a `duration` of None means to the end; no `channel` mixes them all."""

    path: str
    offset: float = 0.0
    duration: float | None = None
    channel: int | None = None


@dataclass(slots=True)
class Example:
    """One labelled row. `row` is the whole row in manifest form, so no metadata is lost."""

    id: str
    audio: tuple[AudioRef, ...]
    row: dict[str, Any]
    file: str = ""
    line: int = 0

    @property
    def text(self) -> str | None:
        return self.row.get("text")

    @property
    def prompt(self) -> str | None:
        return self.row.get("context")

    @property
    def system_prompt(self) -> str | None:
        return self.row.get("system_prompt")

    @property
    def language(self) -> str | None:
        return self.row.get("lang")

    @property
    def speaker(self) -> str | None:
        speaker = self.row.get("speaker")
        return None if speaker is None else str(speaker)


class Segment(TypedDict):
    """Text, and the seconds of its clip between which it is spoken."""

    start: float
    end: float
    text: str


@dataclass(frozen=True, slots=True)
class Request:
    """What a decoder sees. It holds no reference text, so none can leak. `timed` asks for the answer's segments."""

    id: str
    audio: tuple[AudioRef, ...]
    prompt: str
    system_prompt: str | None = None
    language: str | None = None
    timed: bool = False


@dataclass(frozen=True, slots=True)
class Prediction:
    """A model's answer. The finish reason is "length" when the cap cut it off.

    `scores` maps each label to its log-probability, and `label_score` is the log-odds of the positive one of two.
    """

    id: str
    text: str
    finish_reason: FinishReason = "stop"
    scores: dict[str, float] = field(default_factory=dict)
    label_score: float | None = None
    segments: list[Segment] = field(default_factory=list)
    # The start, in seconds, of the first piece that the cap cut off.
    capped_at: float | None = None
