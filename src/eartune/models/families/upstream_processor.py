"""Prompts and features from the Transformers processor that a checkpoint was published with."""

import inspect
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import transformers
from torch import Tensor

from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE, TRANSCRIBE, Request
from eartune.models.chat import CLIP_MARK, ChatProcessor
from eartune.models.processor import CLIP, MessagePart, chat
from eartune.models.strict import explained, load_companion
from eartune.models.token_row import TokenRow

HOP = 160
# Shorter clips are padded with silence: several encoders would make no token of them.
SHORTEST = SAMPLE_RATE // 10


def upstream_class(name: str) -> Any:
    """Looked up late, since the oldest Transformers that eartune runs on lacks some families."""
    try:
        return getattr(transformers, name)
    except (AttributeError, ImportError):
        raise EartuneError(
            f"this model needs {name}, which Transformers {transformers.__version__} does not provide here. "
            "Run: pip install --upgrade transformers"
        ) from None


class UpstreamProcessor(ChatProcessor):
    upstream_name: ClassVar[str]
    audio_first = True
    # Whether a turn with no audio is a list too. Most templates expect a string there.
    lists_every_turn = False

    def __init__(self, folder: Path, model: Any) -> None:
        self.upstream = self.load_upstream(folder)
        self.config = model.config
        self.audio_id = model.config.audio_token_id
        super().__init__(self.upstream.tokenizer, model, lambda samples: self.count_tokens(max(samples, SHORTEST)))

    @abstractmethod
    def count_tokens(self, samples: int) -> int:
        """What upstream's processor would find by computing the clip's features."""

    def load_upstream(self, folder: Path) -> Any:
        return load_companion(upstream_class(self.upstream_name), folder)

    def assemble_upstream(self, folder: Path, **parts: Any) -> Any:
        """The processor with some parts replaced or left out: its own would need torchvision or torchaudio."""

        class ForAudio(upstream_class(self.upstream_name)):  # type: ignore[misc]
            def check_argument_for_proper_class(self, argument_name: str, argument: Any) -> None:
                pass

        with explained(folder):
            stored, _ = ForAudio.get_processor_dict(folder)
            taken = inspect.signature(ForAudio.__init__).parameters
            parts["tokenizer"] = load_companion(transformers.AutoTokenizer, folder)
            if "feature_extractor" in taken:
                parts["feature_extractor"] = load_companion(transformers.AutoFeatureExtractor, folder)
            return ForAudio(**{key: value for key, value in (stored | parts).items() if key in taken})

    def transcription_prompt(self, language: str | None) -> str:
        """What the model was trained to be asked, which stands in for eartune's default prompt."""
        return getattr(self.upstream, "default_transcription_prompt", TRANSCRIBE)

    def features(self, wave: np.ndarray, **options: Any) -> dict[str, Tensor]:
        """One clip's input to the encoder, as a batch of one or of its windows."""
        audio_kwargs = {"sampling_rate": SAMPLE_RATE, **options}
        inputs = self.upstream(
            text=[self.upstream.audio_token], audio=[wave], audio_kwargs=audio_kwargs, return_tensors="pt"
        )
        return {name: tensor for name, tensor in inputs.items() if "feature" in name}

    def upstream_inputs(self, wave: np.ndarray, language: str) -> Any:
        """A request for a transcript, made as the model's own users make it."""
        if hasattr(self.upstream, "apply_transcription_request"):
            return self.upstream.apply_transcription_request(wave)
        content = [{"type": "audio", "audio": wave}, {"type": "text", "text": self.transcription_prompt(language)}]
        return self.upstream.apply_chat_template(
            [{"role": "user", "content": content if self.audio_first else content[::-1]}],
            chat_template=self.template,
            add_generation_prompt=True,
            tokenize=True,
            return_dict=True,
            return_tensors="pt",
        )

    def prompt_ids(self, request: Request, samples: Sequence[int]) -> list[int]:
        if request.prompt == TRANSCRIBE:
            request = replace(request, prompt=self.transcription_prompt(request.language))
        # Some templates have one place for audio. `why_unfit` refuses a row that needs more.
        return super().prompt_ids(request, samples if self.takes_several_clips else samples[:1])

    def chat_turns(self, request: Request, clips: Sequence[MessagePart]) -> list[dict[str, Any]]:
        prompt = self.transcription_prompt(request.language) if request.prompt == TRANSCRIBE else request.prompt
        is_marked = prompt.count(CLIP_MARK) == len(clips)
        content = self.content(prompt.replace(CLIP_MARK, CLIP) if is_marked else self.place_clips(prompt, len(clips)))
        if isinstance(content, str):
            return chat(request.system_prompt, [{"type": "text", "text": content}, *clips])
        unsent = iter(clips)
        return chat(request.system_prompt, [next(unsent) if part["type"] == "audio" else part for part in content])

    def why_unfit(self, row: TokenRow) -> str | None:
        if limit := getattr(self.upstream, "max_audio_len", None):
            # Upstream drops the windows after this one, with a warning.
            limit -= limit % self.upstream.feature_extractor.chunk_length
            if (seconds := max(row.samples) / SAMPLE_RATE) > limit:
                return f"{seconds:.1f} s is more than the {limit} s that this model takes. Split the row."
        return super().why_unfit(row)

    @property
    def template(self) -> str | None:
        return self.upstream.chat_template or self.tokenizer.chat_template

    def place_clips(self, prompt: str, clips: int) -> str:
        return CLIP * clips + prompt if self.audio_first else prompt + CLIP * clips

    def content(self, text: str) -> Any:
        """A turn as the list of text and audio that a multimodal template takes."""
        if CLIP not in text and not self.lists_every_turn:
            return text
        items: list[dict[str, str]] = []
        for piece in text.split(CLIP):
            items += [{"type": "text", "text": piece}] if piece else []
            items.append({"type": "audio", "audio": ""})
        return items[:-1]

    def fill_template(self, turns: list[dict[str, str]], **options: bool) -> str:
        listed = [turn | {"content": self.content(turn["content"])} for turn in turns]
        return self.tokenizer.apply_chat_template(listed, chat_template=self.template, tokenize=False, **options)

    def around_audio(self) -> tuple[str, str]:
        """What upstream's processor, and not the template, writes before and after a clip's tokens."""
        return "", ""

    def tokenize_prompt(self, user: str, system: str | None, language: str | None) -> list[list[int]]:
        if not self.template:
            raise EartuneError("this model has no chat template, so its prompt form is unknown. Use its instruct kind.")
        mark = self.upstream.audio_token
        text = self.render(user, system, language).replace(mark, mark.join(self.around_audio()))
        opened = self.tokenizer.bos_token and text.startswith(self.tokenizer.bos_token)
        ids = [*(() if opened else self.tokenizer.encode("")), *self.tokenize(text)]
        pieces: list[list[int]] = [[]]
        for token in ids:
            if token == self.audio_id:
                pieces.append([])
            else:
                pieces[-1].append(token)
        if len(pieces) != user.count(CLIP) + 1:
            raise EartuneError(
                f"the chat template does not write the config's audio token ({self.audio_id}) once for each clip. "
                "Restore the template, tokenizer and config that were published together."
            )
        return pieces
