"""The three forms in which a server can be asked about a clip."""

import io
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
import soundfile
import torch

from eartune.audio.decode import load_audio
from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE
from eartune.decoding.backends.builtin import TorchBackend
from eartune.decoding.backends.server import Server
from eartune.decoding.generation import Generation
from eartune.models.processor import AUDIO, plain_turns

if TYPE_CHECKING:
    from openai import OpenAI

_ALTERNATIVES = 5


@dataclass(frozen=True)
class Reply:
    """`tokens` ends in a stop token unless the cap ended it. `likeliest` has each step's top log-probabilities."""

    tokens: list[int]
    likeliest: list[dict[int, float]] = field(default_factory=list)
    prompt_length: int | None = None


class Route(ABC):
    name: str

    def __init__(self, local: TorchBackend, server: Server) -> None:
        self._model, self._server, self._encoder = local.model, server, local.encoder

    def prepare(self, generations: Sequence[Generation]) -> list[Any]:
        """The work that needs the model, which only one thread may use."""
        return [None] * len(generations)

    @abstractmethod
    def ask(self, client: "OpenAI", generation: Generation, prepared: Any, with_likeliest: bool) -> Reply:
        """Several threads call this at once."""

    def _greedy(self) -> dict[str, Any]:
        """vLLM's own options. Each replaces a default that a checkpoint or a server may have set otherwise."""
        stops = sorted(self._model.processor.stop_ids)
        as_ids = {"return_token_ids": True, "return_tokens_as_token_ids": True}
        return {"repetition_penalty": 1.0, "stop_token_ids": stops, **as_ids}

    def _retokenized(self, text: str, is_whole: bool) -> list[int]:
        processor = self._model.processor
        return processor.tokenize(processor.as_text(text)) + ([processor.terminator] if is_whole else [])


class EmbeddingsRoute(Route):
    """The encoder and the connector run here, and vLLM's LLM reads the prompt as vectors."""

    name = "embeddings"

    @torch.no_grad()
    def prepare(self, generations: Sequence[Generation]) -> list[str]:
        model, prompts = self._model, []
        encoded = iter(self._encoder.encode_clips(clip for each in generations for clip in each.request.audio))
        for generation in generations:
            ids = torch.tensor(generation.row.prompt, device=model.compute.device)
            clips = [next(encoded) for _ in generation.request.audio]
            with model.compute.autocast():
                embeddings = model.embed(ids, (ids == AUDIO).nonzero()[:, 0], clips)
            # vLLM takes a tensor in torch's own format, and reads it with `weights_only`.
            torch.save(embeddings.cpu().clone(), file := io.BytesIO())
            prompts.append(b64encode(file.getvalue()).decode())
        return prompts

    def ask(self, client: "OpenAI", generation: Generation, prepared: str, with_likeliest: bool) -> Reply:
        body = {"model": self._server.name, "prompt_embeds": prepared, "max_tokens": generation.cap, "temperature": 0}
        body |= self._greedy() | {"logprobs": _ALTERNATIVES if with_likeliest else None}
        answer: Any = client.post("/completions", body=body, cast_to=object)
        choice = answer["choices"][0]
        steps = choice["logprobs"]["top_logprobs"] if with_likeliest else []
        return Reply(list(choice["token_ids"]), [_by_id(step) for step in steps])


class AudioRoute(Route):
    """A chat with audio in it. A model that takes no prompt is sent an upload to transcribe."""

    name = "audio"

    def ask(self, client: "OpenAI", generation: Generation, prepared: None, with_likeliest: bool) -> Reply:
        request, processor = generation.request, self._model.processor
        if task := processor.upload_task(request):
            return self._upload(client, generation, task)
        clips = [audio_part(load_audio(clip)) for clip in request.audio]
        turns = processor.chat_turns(request, clips) if self._server.is_vllm else plain_turns(request, clips)
        options: dict[str, Any] = {"model": self._server.name, "messages": turns, "max_tokens": generation.cap}
        if not self._server.is_vllm:
            answer = client.chat.completions.create(**options, temperature=0)
            tokens = self._retokenized(
                answer.choices[0].message.content or "", answer.choices[0].finish_reason != "length"
            )
            return Reply(tokens, prompt_length=answer.usage and answer.usage.prompt_tokens)
        own = self._greedy() | {"chat_template_kwargs": {"enable_thinking": False}}
        if turns[-1]["role"] == "assistant":
            own |= {"continue_final_message": True, "add_generation_prompt": False}
        if with_likeliest:
            options |= {"logprobs": True, "top_logprobs": _ALTERNATIVES}
        answer = client.chat.completions.create(**options, temperature=0, extra_body=own)
        self._require_prompt(generation, answer.prompt_token_ids)
        steps = answer.choices[0].logprobs.content if with_likeliest else []
        likeliest = [_by_id({each.token: each.logprob for each in step.top_logprobs}) for step in steps]
        return Reply(list(answer.choices[0].token_ids), likeliest, len(answer.prompt_token_ids))

    def takes_audio(self) -> bool:
        """Whether the server's model takes audio at all."""
        asked: Any = {"messages": [{"role": "user", "content": [audio_part(np.zeros(SAMPLE_RATE))]}], "max_tokens": 1}
        try:
            self._server.endpoint.call(lambda client: client.chat.completions.create(model=self._server.name, **asked))
        except EartuneError:
            return False
        return True

    def _upload(self, client: "OpenAI", generation: Generation, task: str) -> Reply:
        request = generation.request
        options: dict[str, Any] = {"model": self._server.name, "file": ("clip.wav", _wav(load_audio(request.audio[0])))}
        own = {"max_completion_tokens": generation.cap, "repetition_penalty": 1.0} if self._server.is_vllm else {}
        code = request.language and self._model.processor.language_code(request.language)
        language: dict[str, Any] = {"language": code} if code else {}
        if task == "translate":
            text = client.audio.translations.create(**options, temperature=0, extra_body=own | language).text
        else:
            text = client.audio.transcriptions.create(**options | language, temperature=0, extra_body=own).text
        # The reply does not say why it ended. The generation finds that out by counting.
        return Reply(self._retokenized(f" {text.strip()}".rstrip(), is_whole=True))

    def _require_prompt(self, generation: Generation, served: list[int]) -> None:
        placeholder = served[min(generation.row.prompt.index(AUDIO), len(served) - 1)]
        theirs = [AUDIO if token == placeholder else token for token in served]
        if _outline(theirs) != _outline(generation.row.prompt):
            decode = self._model.processor.tokenizer.decode
            ours, built = (
                decode([token for token in ids if token != AUDIO]) for ids in (generation.row.prompt, served)
            )
            raise EartuneError(
                f"row {generation.request.id}: the server built the prompt {built[:300]!r}, and the model's is "
                f"{ours[:300]!r}. Serve it with its own chat template, or use --set vllm.route=embeddings."
            )


def _outline(ids: list[int]) -> list[list[int] | None]:
    """The text of a prompt, and where its audio stands."""
    return [None if is_audio else list(run) for is_audio, run in groupby(ids, AUDIO.__eq__)]


def audio_part(wave: np.ndarray) -> dict[str, Any]:
    return {"type": "input_audio", "input_audio": {"data": b64encode(_wav(wave)).decode(), "format": "wav"}}


def _wav(wave: np.ndarray) -> bytes:
    """In float32, so that the server gets the very samples that the built-in back end does."""
    file = io.BytesIO()
    soundfile.write(file, wave, SAMPLE_RATE, "FLOAT", format="WAV")
    return file.getvalue()


def _by_id(log_probs: dict[str, float]) -> dict[int, float]:
    return {int(token.removeprefix("token_id:")): float(value) for token, value in log_probs.items()}
