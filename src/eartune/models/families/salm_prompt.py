"""NeMo's prompt formats. A SALM was trained on these, and not on its tokenizer's chat template."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from eartune.checkpoint.families.salm_config import SALMConfig
from eartune.core.errors import EartuneError
from eartune.core.records import TRANSCRIBE, Request
from eartune.models.chat import CLIP_MARK, ChatProcessor
from eartune.models.processor import CLIP

_CANARY_PROMPT = "Transcribe the following:"


class _Format(NamedTuple):
    header: str
    end_of_turn: str
    after_turn: str = ""
    opening: str = ""
    before_answer: str = ""
    has_system: bool = True


_FORMATS = {
    "qwen": _Format("<|im_start|>{}\n", "<|im_end|>", "\n", has_system=False),
    "qwen3": _Format("<|im_start|>{}\n", "<|im_end|>", "\n", before_answer="<think>\n\n</think>\n\n"),
    "llama3": _Format("<|start_header_id|>{}<|end_header_id|>\n\n", "<|eot_id|>", opening="<|begin_of_text|>"),
}


class SALMProcessor(ChatProcessor):
    def __init__(self, config: SALMConfig, tokenizer: Any, llm: Any, audio_tokens: Callable[[int], int]) -> None:
        self._config, self._format = config, _FORMATS[config.prompt_format]
        super().__init__(tokenizer, llm, audio_tokens)

    def prompt_ids(self, request: Request, samples: Sequence[int]) -> list[int]:
        """A prompt that was written for NeMo places its clips with NeMo's tag."""
        prompt = request.prompt.replace(self._config.audio_locator_tag, CLIP_MARK)
        prompt = _CANARY_PROMPT if prompt == TRANSCRIBE else prompt
        return super().prompt_ids(replace(request, prompt=prompt), samples)

    def place_clips(self, prompt: str, clips: int) -> str:
        return " ".join(filter(None, [prompt, *[CLIP] * clips]))

    def render(self, user: str, system: str | None, language: str | None) -> str:
        form = self._format
        if system and not form.has_system:
            cause = f"NeMo's {self._config.prompt_format} prompt format, which this model uses, has no system turn."
            raise EartuneError(f"{cause} Move system_prompt into the prompt.")
        turns = [("system", system), ("user", user)] if system else [("user", user)]
        said = "".join(form.header.format(role) + text + form.end_of_turn + form.after_turn for role, text in turns)
        return form.opening + said + form.header.format("assistant") + form.before_answer

    def end_of_turn(self) -> int:
        first, *more = self.tokenize(self._format.end_of_turn)
        if more:
            cause = f"the tokenizer lacks {self._format.end_of_turn}, of prompt_format {self._config.prompt_format}."
            raise EartuneError(f"{cause} Use the tokenizer that the model was trained with.")
        return first
