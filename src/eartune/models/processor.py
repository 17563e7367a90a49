"""Text and clip lengths to token ids and back. Training and decoding share it, so their prompts cannot differ."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from eartune.core.progress import warn
from eartune.core.records import SAMPLE_RATE, Request
from eartune.models.timestamps import Timestamps
from eartune.models.token_row import TokenRow

# Stands in a prompt for one audio embedding. It is no token's id, so no text can ever produce it.
AUDIO = -1

# Unicode reserves these code points for a program's internal use.
_BREAK, CLIP = "\ufdd0", "\ufdd1"


# One piece of a chat message: text, or audio.
MessagePart = dict[str, Any]


def chat(system: str | None, parts: Sequence[MessagePart]) -> list[dict[str, Any]]:
    user: dict[str, Any] = {"role": "user", "content": list(parts)}
    return [{"role": "system", "content": system}, user] if system else [user]


def plain_turns(request: Request, clips: Sequence[MessagePart]) -> list[dict[str, Any]]:
    """For a server whose chat template puts the clips in their place, as that of an export does."""
    text = [{"type": "text", "text": request.prompt}] if request.prompt else []
    return chat(request.system_prompt, [*text, *clips])


class Processor(ABC):
    terminator: int
    stop_ids: frozenset[int]
    # The most tokens in a row, prompt and answer together.
    max_positions: int
    # Longer audio is cut at pauses for transcription.
    window_seconds: float = 30.0
    # Whether a longer clip, or several clips in a row, can be taken whole.
    takes_long_clips: bool = True
    takes_several_clips: bool = True
    follows_prompts: bool = True
    # For a model that reads long recordings as Whisper does.
    timestamps: Timestamps | None = None

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        # The languages that `with_stand_in` has replaced, and what stood in for each.
        self.stand_ins: dict[str, str] = {}
        # The token of each language that the model can detect.
        self.language_tokens: dict[str, int] = {}
        control = sorted(self.control_tokens(), key=len, reverse=True)
        self._control = re.compile("|".join(map(re.escape, control)) or "(?!)")

    def control_tokens(self) -> list[str]:
        """What the tokenizer would read as a command if a user's text spelled it."""
        added = self.tokenizer.added_tokens_decoder.values()
        return [token.content for token in added if token.special or re.fullmatch(r"[<\[].+[>\]]", token.content)]

    @abstractmethod
    def audio_tokens(self, samples: int) -> int:
        """How many embeddings a clip of this many samples becomes."""

    @abstractmethod
    def prompt_ids(self, request: Request, samples: Sequence[int]) -> list[int]:
        """Everything before the answer, with `AUDIO` for each audio embedding."""

    def lacks_language(self, language: str) -> bool:
        """Whether it is a real language that no prompt can name. Most families take any name, or none."""
        return False

    def with_stand_in(self, request: Request, stand_in: str | None) -> Request:
        """A request in a language that the model lacks is made in the language `stand_in`."""
        own = request.language
        if not own or not stand_in or not self.lacks_language(own) or self.lacks_language(stand_in):
            return request
        if own not in self.stand_ins:
            warn(f"This model has no language {own!r}, so those rows run as {stand_in!r}.")
        self.stand_ins[own] = stand_in
        return replace(request, language=stand_in)

    def target_ids(self, request: Request, text: str) -> list[int]:
        return [*self.tokenize(self.as_text(text)), self.terminator]

    def answer_ids(self, request: Request, text: str) -> list[int]:
        """As `target_ids`, for a request that need not be fit to train on."""
        return self.target_ids(request, text)

    def text(self, ids: Sequence[int]) -> str:
        return self.tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False).strip()

    def row(self, request: Request, samples: Sequence[int], target: str | None = None) -> TokenRow:
        answer = [] if target is None else self.target_ids(request, target)
        return TokenRow(self.prompt_ids(request, samples), tuple(samples), answer)

    def upload_task(self, request: Request) -> str | None:
        """Either "transcribe" or "translate", if a server takes this request as an upload and not as a chat."""
        return None

    def language_code(self, language: str) -> str:
        """The language as the model's prompt, or an upload to its server, gives it."""
        return language

    def chat_turns(self, request: Request, clips: Sequence[MessagePart]) -> list[dict[str, Any]]:
        """The request as messages for vLLM, which builds the model's own prompt from them."""
        return plain_turns(request, clips)

    def cost(self, row: TokenRow) -> int:
        """What the row takes from a token budget: its audio and its text."""
        return len(row.inputs)

    def why_unfit(self, row: TokenRow) -> str | None:
        """Why the model cannot take the whole row, and the fix. Nothing is ever cut to fit."""
        if len(row.samples) > 1 and not self.takes_several_clips:
            return "this model takes one clip at a time. Give each clip its own row."
        if (seconds := max(row.samples) / SAMPLE_RATE) > self.window_seconds and not self.takes_long_clips:
            return f"{seconds:.1f} s is more than the {self.window_seconds:g} s that this model takes. Split the row."
        if len(row.inputs) >= self.max_positions:
            return f"{len(row.inputs)} tokens do not fit the model's {self.max_positions} positions. Split the row."
        return None

    def as_text(self, text: str) -> str:
        """Put a break inside each control token that a user's text spells, so that `tokenize` keeps it as text."""
        text = text.replace(_BREAK, "").replace(CLIP, "")
        return self._control.sub(lambda found: f"{found[0][0]}{_BREAK}{found[0][1:]}", text)

    def tokenize(self, text: str) -> list[int]:
        return [
            token for piece in text.split(_BREAK) for token in self.tokenizer.encode(piece, add_special_tokens=False)
        ]
