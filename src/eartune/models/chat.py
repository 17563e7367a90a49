"""Prompts in an LLM's own chat template."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from jinja2 import TemplateError

from eartune.core.errors import EartuneError
from eartune.core.records import Request
from eartune.models.processor import AUDIO, CLIP, Processor

CLIP_MARK = "<audio>"
# Another of the code points that Unicode reserves, so no template writes it.
_ANSWER = "\ufdd2"


class ChatProcessor(Processor):
    """A family with its own prompt form overrides `render`, or `place_clips` if only the clips' place differs."""

    def __init__(self, tokenizer: Any, llm: Any, audio_tokens: Callable[[int], int]) -> None:
        super().__init__(tokenizer)
        self._audio_tokens = audio_tokens
        self._pieces = lru_cache(maxsize=1024)(self._tokenized_pieces)
        self.max_positions = getattr(llm.config.get_text_config(), "max_position_embeddings", None) or 1 << 15
        declared = getattr(getattr(llm, "generation_config", None), "eos_token_id", None)
        self.terminator = self.end_of_turn()
        stops = [self.terminator, tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])]
        self.stop_ids = frozenset(token for token in stops if token is not None)

    def audio_tokens(self, samples: int) -> int:
        return self._audio_tokens(samples)

    def prompt_ids(self, request: Request, samples: Sequence[int]) -> list[int]:
        first, *rest = self._pieces(request.prompt, request.system_prompt, request.language, len(samples))
        ids = list(first)
        for count, piece in zip(samples, rest, strict=True):
            ids += [AUDIO] * self.audio_tokens(count) + piece
        return ids

    @property
    def template(self) -> str | None:
        return self.tokenizer.chat_template

    def place_clips(self, prompt: str, clips: int) -> str:
        """Clips follow the prompt, which lets rows share the work of reading it."""
        return "\n".join(filter(None, [prompt, *[CLIP] * clips]))

    def render(self, user: str, system: str | None, language: str | None) -> str:
        """The text up to the answer. `user` holds one `CLIP` for each clip."""
        if not self.template:
            return (self.tokenizer.bos_token or "") + "".join(f"{turn}\n" for turn in (system, user) if turn)
        turns = [{"role": "system", "content": system}] if system else []
        return self._apply_template([*turns, {"role": "user", "content": user}], add_generation_prompt=True)

    def end_of_turn(self) -> int:
        """The token that closes an answer in the template, which is not always the tokenizer's end of text."""
        if self.template:
            chat = self._apply_template([{"role": "user", "content": "?"}, {"role": "assistant", "content": _ANSWER}])
            closing = self.tokenize(chat.partition(_ANSWER)[2].strip())
            if closing and closing[0] in self.tokenizer.added_tokens_decoder:
                return closing[0]
        if self.tokenizer.eos_token_id is None:
            raise EartuneError("the tokenizer has no end-of-text token, so answers could not end. Use another LLM.")
        return self.tokenizer.eos_token_id

    def fill_template(self, turns: list[dict[str, str]], **options: bool) -> str:
        return self.tokenizer.apply_chat_template(turns, tokenize=False, **options)

    def tokenize_prompt(self, user: str, system: str | None, language: str | None) -> list[list[int]]:
        """The tokens before, between and after the clips."""
        return [self.tokenize(piece) for piece in self.render(user, system, language).split(CLIP)]

    def _apply_template(self, turns: list[dict[str, str]], **options: bool) -> str:
        try:
            return self.fill_template(turns, enable_thinking=False, **options)
        except TemplateError as error:
            raise EartuneError(f"the LLM's chat template refuses this prompt: {error}. Remove system_prompt.") from None

    def _tokenized_pieces(self, prompt: str, system: str | None, language: str | None, clips: int) -> list[list[int]]:
        around_marks = prompt.split(CLIP_MARK)
        if len(around_marks) == clips + 1:
            user = CLIP.join(map(self.as_text, around_marks))
        else:
            user = self.place_clips(self.as_text(prompt), clips)
        return self.tokenize_prompt(user, system and self.as_text(system), language)
