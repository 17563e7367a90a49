"""Whisper as a recogniser in its own right. Its decoder takes the LLM's place, and cross-attends to the audio."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoTokenizer, WhisperFeatureExtractor, WhisperForConditionalGeneration
from transformers.modeling_outputs import BaseModelOutput

from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import read_config
from eartune.core.errors import EartuneError
from eartune.core.files import write_json
from eartune.core.records import TRANSCRIBE, Request
from eartune.models.adapt.merge import rewrite_checkpoint, stored_changes
from eartune.models.adapt.parts import trainable
from eartune.models.device import Compute
from eartune.models.families.languages import find_language, language_code, no_such_language
from eartune.models.layers.attention import Layout, Segments, accept_layouts
from eartune.models.layers.kv_cache import AudioPrefill, Prefill, Step
from eartune.models.layers.whisper_encoder import MEMORY_STRIDE, Memory, WindowedEncoder, count_frames, own_frames
from eartune.models.pack import Pack
from eartune.models.processor import Processor
from eartune.models.speech_lm import SpeechLM
from eartune.models.strict import load_companion, load_pretrained
from eartune.models.timestamps import TICKS, Timestamps
from eartune.models.token_row import TokenRow
from eartune.recipe.schema import Recipe

# While the encoder trains, the padding that the export will compute drifts from the one remembered, but slowly.
_STEPS_BETWEEN_MEMORIES = 50


class WhisperProcessor(Processor):
    takes_long_clips = takes_several_clips = follows_prompts = False

    def __init__(self, tokenizer: Any, whisper: Any, task: str) -> None:
        super().__init__(tokenizer)
        config = whisper.generation_config
        if getattr(config, "no_timestamps_token_id", None) is None:
            raise EartuneError("this Whisper has no generation_config.json. Copy it from the model it was tuned from.")
        self.terminator, self.stop_ids = tokenizer.eos_token_id, frozenset([tokenizer.eos_token_id])
        self.max_positions = whisper.config.max_target_positions
        self.start = config.decoder_start_token_id
        self.language_tokens = {name.strip("<|>"): token for name, token in getattr(config, "lang_to_id", {}).items()}
        if not getattr(config, "is_multilingual", True):
            self.language_tokens = {}
        self.no_timestamps, self.task = config.no_timestamps_token_id, task
        self.tasks: dict[str, int] = config.task_to_id if self.language_tokens else {}
        if whisper.config.vocab_size >= self.no_timestamps + 1 + TICKS:
            self.timestamps = Timestamps(self.no_timestamps, self.terminator, self.max_positions)

    def audio_tokens(self, samples: int) -> int:
        # The encoder's frames are not tokens, but take about this much work beside the decoder's.
        return -(-count_frames(samples) // 4)

    def cost(self, row: TokenRow) -> int:
        return len(row.inputs) + sum(map(self.audio_tokens, row.samples))

    def prompt_ids(self, request: Request, samples: Sequence[int]) -> list[int]:
        """With no language the prompt stops short, and `mask_logits` has the model choose one."""
        if not self.language_tokens:
            return [self.start, self.no_timestamps]
        if not request.language:
            return [self.start]
        language = self.language_tokens[self.language_code(request.language)]
        return [self.start, language, self.tasks[self.task_for(request)], self.no_timestamps]

    def task_for(self, request: Request) -> str:
        """A run that teaches translation still asks for transcripts of its guard."""
        return "transcribe" if request.prompt == TRANSCRIBE or not self.language_tokens else self.task

    def row(self, request: Request, samples: Sequence[int], target: str | None = None) -> TokenRow:
        row = super().row(request, samples, target)
        # The task follows the language, which the model has yet to write.
        return replace(row, forced={1: self.tasks[self.task_for(request)]}) if row.prompt == [self.start] else row

    def upload_task(self, request: Request) -> str:
        return self.task_for(request)

    def target_ids(self, request: Request, text: str) -> list[int]:
        if self.language_tokens and not request.language:
            raise EartuneError("Whisper must be told the language that it trains on. Pass --language, such as en.")
        return self.answer_ids(request, text)

    def answer_ids(self, request: Request, text: str) -> list[int]:
        return super().target_ids(request, f" {text}" if text else "")

    def language_code(self, language: str) -> str:
        if not self.language_tokens:
            return "en"
        if not (code := find_language(language, self.language_tokens)):
            raise EartuneError(no_such_language("Whisper", language, self.language_tokens))
        return code

    def lacks_language(self, language: str) -> bool:
        return bool(self.language_tokens and language_code(language)) and not find_language(
            language, self.language_tokens
        )


class Whisper(SpeechLM):
    """It always decodes with its native 30 s window. `encoder.window` only chooses how it trains."""

    family = "whisper"
    vllm_routes = ("audio",)
    shares_prefix = False
    default_null_space = 0.34
    processor: WhisperProcessor
    _ruled_out: Tensor

    def __init__(self, folder: Path, compute: Compute, recipe: Recipe) -> None:
        if recipe.encoder.window == "llama_cpp":
            raise EartuneError("encoder.window=llama_cpp is for a model made from --encoder and --llm. Leave it unset.")
        if recipe.encoder.window == "true_length":
            raise EartuneError("Whisper's decoder fails without padding. Set encoder.window to memory or padded.")
        whisper, info = load_pretrained(WhisperForConditionalGeneration, folder, compute.dtype), ModelInfo.load(folder)
        accept_layouts(whisper)
        task = "translate" if (recipe.task or info.task) == "translation" else "transcribe"
        processor = WhisperProcessor(load_companion(AutoTokenizer, folder), whisper, task)
        super().__init__(processor, compute, info, [folder])
        self.whisper = whisper
        features = load_companion(WhisperFeatureExtractor, folder)
        self.encoder = WindowedEncoder(whisper.model.encoder, features, recipe.encoder.window or "memory")
        self.extra_positions = self.encoder.window_frames
        self.register_buffer("_ruled_out", self._rules(), persistent=False)

    def parts(self) -> dict[str, nn.Module]:
        return {"encoder": self.encoder, "llm": self.decoder}

    @property
    def llm(self) -> Any:
        return self.whisper

    @property
    def decoder(self) -> Any:
        return self.whisper.model.decoder

    def architecture_settings(self) -> dict[str, Any]:
        return {"encoder.window": self.encoder.window}

    def encode(self, waves: Sequence[Tensor]) -> list[Tensor]:
        return self.encoder(waves, "padded")

    def encode_for_training(self, waves: Sequence[Tensor]) -> list[Tensor]:
        return self.encoder(waves)

    def update_padding_memory(self, waves: Sequence[Tensor], step: int) -> None:
        if step == 0 or (step % _STEPS_BETWEEN_MEMORIES == 0 and trainable(self.encoder)):
            self.encoder.remember(waves, MEMORY_STRIDE)

    def padding_memory(self) -> dict[str, Tensor]:
        buffers = self.encoder.memory.named_buffers("memory") if self.encoder.memory else ()
        return {name: tensor for name, tensor in buffers if tensor.is_floating_point()}

    def connect(self, clips: Sequence[Tensor]) -> Tensor:
        memory = self._memory_after(clips)
        return torch.cat([*clips, memory.output[memory.sampled]] if memory else list(clips))

    def forward_packed(self, pack: Pack, clips: Sequence[Tensor], layout: Layout) -> Tensor:
        memory, frames = self._memory_after(clips), [len(clip) for clip in clips]
        to_audio = (
            memory.segments(pack.lengths, frames) if memory else own_frames(pack.lengths, frames, pack.ids.device)
        )
        audio, window = self.connect(clips), self.encoder.window_frames
        slots = AudioPrefill(layout, to_audio, window, audio) if isinstance(layout, Prefill) else None
        attention = _CrossAttention(layout, to_audio, slots)
        return self.run_decoder(
            self.decoder.embed_tokens(pack.ids), pack.positions, attention, encoder_hidden_states=audio[None]
        )

    def decode_step(self, ids: Tensor, positions: Tensor, layout: Layout) -> Tensor:
        tokens = self.decoder.embed_tokens(ids)
        # The audio's keys are in the cache. A stand-in frame makes each layer run its cross-attention.
        return self.run_decoder(tokens, positions, _CrossAttention(layout), encoder_hidden_states=tokens[None, :1])

    def without_padding(self, clip: Tensor, samples: int) -> Tensor:
        return clip[: count_frames(samples)]

    def mask_logits(self, logits: Tensor, positions: Tensor) -> Tensor:
        return logits.masked_fill(self._ruled_out[positions.clamp(max=len(self._ruled_out) - 1)], -torch.inf)

    def mask_timed(self, logits: Tensor, written: Sequence[list[int]]) -> Tensor:
        times = self.processor.timestamps
        assert times
        logits[:, : times.zero].masked_fill_(self._ruled_out[-1, : times.zero], -torch.inf)
        return times.mask(logits, written)

    def unsuppress_tokens(self, opening_tokens: set[int], tokens: set[int]) -> None:
        config = self.whisper.generation_config
        config.suppress_tokens = sorted(set(config.suppress_tokens or ()) - tokens)
        config.begin_suppress_tokens = sorted(set(config.begin_suppress_tokens or ()) - opening_tokens)
        self._ruled_out = self._rules().to(self.compute.device)

    def native_logits(self, rows: Sequence[TokenRow], clips: Sequence[Tensor]) -> Tensor:
        whole = list(map(self._whole_window, clips))
        ids, _ = self.padded_ids(rows, "right")
        return self.whisper(encoder_outputs=(torch.stack(whole),), decoder_input_ids=ids, use_cache=False).logits

    def native_generate(self, rows: Sequence[TokenRow], clips: Sequence[Tensor], limit: int) -> list[list[int]]:
        whisper, processor, answers = self.whisper, self.processor, []
        names = {token: name for name, token in (processor.language_tokens | processor.tasks).items()}
        rules = {
            "suppress_tokens": self._ruled_out[-1].nonzero()[:, 0].tolist(),
            "begin_suppress_tokens": whisper.generation_config.begin_suppress_tokens,
            "return_timestamps": False,
            # Given a list, Whisper's `generate` takes the end of an empty answer for padding, and fails.
            "eos_token_id": processor.terminator,
        }
        for row, clip in zip(rows, clips, strict=True):
            encoded, prompt = BaseModelOutput(clip[None]), row.prompt
            if names and len(prompt) == 1:
                language = int(whisper.detect_language(encoder_outputs=encoded))
                prompt = [*prompt, language, row.forced[1], processor.no_timestamps]
            told = {"language": names[prompt[1]], "task": names[prompt[2]]} if names else {}
            most = min(limit, processor.max_positions - len(prompt))
            tokens = whisper.generate(encoder_outputs=encoded, **self.greedy(most) | rules | told)
            answers.append([*prompt[len(row.prompt) :], *tokens[0].tolist(), processor.terminator])
        return answers

    def export(self, folder: Path) -> None:
        rewrite_checkpoint(self.sources[0], folder, stored_changes(self.whisper, self.sources[0]), self.compute.dtype)
        config, file = self.whisper.generation_config, folder / "generation_config.json"
        settings = {"suppress_tokens": config.suppress_tokens, "begin_suppress_tokens": config.begin_suppress_tokens}
        if self.processor.language_tokens:
            language = self.info.language if self.info.pins_language else None
            language = language and self.processor.language_code(language)
            settings |= {"task": self.processor.task, "language": language, "forced_decoder_ids": None}
        write_json(file, read_config(file) | settings)

    def _memory_after(self, clips: Sequence[Tensor]) -> Memory | None:
        return self.encoder.memory if any(len(clip) < self.encoder.window_frames for clip in clips) else None

    def _whole_window(self, clip: Tensor) -> Tensor:
        memory = self._memory_after([clip])
        return torch.cat([clip, memory.output[len(clip) :]]) if memory else clip

    def _rules(self) -> Tensor:
        """For each position of the prompt, and then for all later ones, the tokens that may not come next."""
        config, processor = self.whisper.generation_config, self.processor
        choices = (
            [list(processor.language_tokens.values()), list(processor.tasks.values())]
            if processor.language_tokens
            else []
        )
        choices.append([processor.no_timestamps])
        rules = torch.ones(len(choices) + 2, self.whisper.config.vocab_size, dtype=torch.bool)
        for position, allowed in enumerate(choices):
            rules[position, allowed] = False
        # Timestamps lie above the text, and were not asked for.
        rules[len(choices) :, : config.no_timestamps_token_id + 1] = False
        rules[len(choices) :, config.suppress_tokens or []] = True
        rules[len(choices), config.begin_suppress_tokens or []] = True
        return rules


class _CrossAttention:
    """Self-attention goes to the layout. Cross-attention goes to each row's audio, which decoding keeps cached."""

    def __init__(self, layout: Layout, audio: Segments | None = None, slots: AudioPrefill | None = None) -> None:
        self._layout, self._audio, self._slots = layout, audio, slots

    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        if layer.is_causal:
            return self._layout.attend(layer, query, key, value, scale, window)
        if isinstance(self._layout, Step):
            return self._layout.attend_stored(layer, query, scale, self._layout.audio_mask)
        if self._slots:
            self._slots.store(layer, key, value)
        assert self._audio
        return self._audio.attend(layer, query, key, value, scale, window)
