"""What every model family provides. Freezing, training, decoding and export are written once against it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, cast

import torch
from torch import Tensor, nn

from eartune.checkpoint.families.registry import FAMILIES
from eartune.checkpoint.families.spec import FamilySpec
from eartune.checkpoint.info import ModelInfo
from eartune.core.files import atomic
from eartune.models.device import Compute
from eartune.models.layers.attention import Layout, no_mask
from eartune.models.pack import Pack
from eartune.models.processor import AUDIO, Processor
from eartune.models.scoring import Question, TargetScore, score_questions
from eartune.models.tensor_file import save_tensors
from eartune.models.timestamps import Timestamps
from eartune.models.token_row import TokenRow
from eartune.recipe.schema import Recipe


class SpeechLM(nn.Module, ABC):
    """An encoder, a connector and an LLM. The defaults suit a `causal_lm` that reads audio as input embeddings.

    There are two ways through it. The fast one (`forward_packed`, `decode_step`, `logits`) runs many examples as
    one flat sequence. The native one (`native_logits`, `native_generate`) is the model's own padded code. The fast way
    is checked against it when the model loads, and it is used when that check fails.
    """

    family: ClassVar[str]
    # Whether rows may share the states of a common prompt opening.
    shares_prefix = True
    # Settings that suit the family, by their dotted names, for those that the user leaves open.
    defaults: ClassVar[dict[str, Any]] = {}
    # Above 0 only where it has been shown to help.
    default_null_space = 0.0
    # Positions that decoding keeps for each row beside its tokens.
    extra_positions = 0
    loading_seconds = 0.0
    # How it can reach vLLM, the usual way first: as "audio", or as the "embeddings" that its LLM reads.
    vllm_routes: ClassVar[tuple[str, ...]] = ("audio", "embeddings")

    def __init__(self, processor: Processor, compute: Compute, info: ModelInfo, sources: Sequence[Path]) -> None:
        super().__init__()
        self.processor, self.compute, self.info, self.sources = processor, compute, info, tuple(sources)
        # Why the fast way cannot be used. Only the self-check clears it.
        self.unpackable: str | None = "it has not been checked"
        # Whether its work may be recorded as CUDA graphs. Only the self-check sets it.
        self.capturable = False
        # Whether its connector is new, and so still random.
        self.untrained = False

    @classmethod
    def load(cls, folder: Path, compute: Compute, recipe: Recipe) -> "SpeechLM":
        """The checkpoint in a folder, in host memory. By default the family's constructor takes these arguments."""
        return cast(Any, cls)(folder, compute, recipe)

    @property
    def spec(self) -> FamilySpec:
        return FAMILIES[self.family]

    def parts(self) -> dict[str, nn.Module]:
        """The modules named "encoder", "connector" (if there is one) and "llm"."""
        return {"encoder": self.get_submodule("encoder"), "connector": self.get_submodule("connector"), "llm": self.llm}

    @property
    def llm(self) -> Any:
        """The Transformers model that has the `forward` and `generate` of the whole LLM."""
        return self.causal_lm

    @abstractmethod
    def encode(self, waves: Sequence[Tensor]) -> list[Tensor]:
        """The encoder's output for each 16 kHz wave. It does not depend on the other waves, and may be cached."""

    @abstractmethod
    def connect(self, clips: Sequence[Tensor]) -> Tensor:
        """The clips' LLM embeddings, end to end."""

    @abstractmethod
    def export(self, folder: Path) -> None:
        """Write the merged model as a self-contained folder in its family's layout."""

    def encode_for_training(self, waves: Sequence[Tensor]) -> list[Tensor]:
        return self.encode(waves)

    def architecture_settings(self) -> dict[str, Any]:
        """Which of the recipe's window and connector settings this model has, and their values."""
        return {}

    def update_padding_memory(self, waves: Sequence[Tensor], step: int) -> None:
        """Called with the same few training clips before the baseline (step 0) and after each step."""

    def padding_memory(self) -> dict[str, Tensor]:
        """The tensors that `update_padding_memory` changes in training. Checkpoints hold them, and exports do not."""
        return {}

    def checkpoint_tensors(self) -> dict[str, Tensor]:
        """Every tensor that training changes."""
        return {name: each for name, each in self.named_parameters() if each.requires_grad} | self.padding_memory()

    def save_checkpoint(self, file: Path, more: Mapping[str, Tensor] = {}, **metadata: str) -> None:
        with atomic(file) as scratch:
            save_tensors({**self.checkpoint_tensors(), **more}, scratch, format_version="1", **metadata)

    @property
    def timestamps(self) -> Timestamps | None:
        """Its tokens for long recordings. A model that runs its own `generate` takes no prompt shaped with them."""
        return None if self.unpackable else self.processor.timestamps

    def score(
        self, questions: Sequence[Question], native: bool = False, distributions: bool = False
    ) -> list[TargetScore]:
        """One score for each target of each question, in order. `native` uses the model's own forward."""
        return list(score_questions(self.eval(), questions, native, distributions))

    def without_padding(self, clip: Tensor, samples: int) -> Tensor:
        """The frames of the encoder's output that stand for the audio itself."""
        return clip

    def prompt_length_slack(self) -> set[int]:
        """By how many tokens a server's prompt may differ from the model's own without harm."""
        return {0}

    def release(self) -> None:
        """Give the weights' memory back, whoever still refers to the model. It cannot run afterwards."""
        for parameter in self.parameters():
            parameter.data = parameter.data.new_empty(0)

    @property
    def decoder(self) -> Any:
        """The LLM without its output layer."""
        return self.llm.base_model

    def embed(self, ids: Tensor, audio_at: Tensor, clips: Sequence[Tensor]) -> Tensor:
        embeddings = self.decoder.get_input_embeddings()(ids.clamp(min=0))
        audio = self.connect(clips).to(embeddings.dtype)
        if len(audio) != len(audio_at):
            raise RuntimeError(f"the prompts hold {len(audio_at)} audio positions for {len(audio)} embeddings")
        return embeddings.index_copy(0, audio_at, audio)

    def forward_packed(self, pack: Pack, clips: Sequence[Tensor], layout: Layout) -> Tensor:
        """The last hidden state of every token in a pack, [tokens, width]."""
        return self.run_decoder(self.embed(pack.ids, pack.audio_at, clips), pack.positions, layout)

    def decode_step(self, ids: Tensor, positions: Tensor, layout: Layout) -> Tensor:
        """The last hidden state of one new token in each row."""
        return self.run_decoder(self.decoder.get_input_embeddings()(ids), positions, layout)

    def run_decoder(self, embeddings: Tensor, positions: Tensor, layout: Layout, **extra: Any) -> Tensor:
        return self.decoder(
            inputs_embeds=embeddings[None],
            position_ids=positions[None],
            attention_mask=no_mask(embeddings.device),
            use_cache=False,
            layout=layout,
            **extra,
        )[0].squeeze(0)

    def logits(self, hidden: Tensor) -> Tensor:
        logits = self.llm.get_output_embeddings()(hidden).float()
        config = self.llm.config.get_text_config()
        scale = (getattr(config, "logit_scale", None) or 1) / (getattr(config, "logits_scaling", None) or 1)
        if scale != 1:
            logits = logits * scale
        if cap := getattr(config, "final_logit_softcapping", None):
            logits = torch.tanh(logits / cap) * cap
        return logits

    def mask_logits(self, logits: Tensor, positions: Tensor) -> Tensor:
        """Rule out the tokens that the model's own decoding rules out after each position."""
        return logits

    def mask_timed(self, logits: Tensor, written: Sequence[list[int]]) -> Tensor:
        """As `mask_logits`, for answers with timestamps, of which so much is `written`. It may change the logits."""
        return logits

    def unsuppress_tokens(self, opening_tokens: set[int], tokens: set[int]) -> None:
        """Stop ruling out the tokens that the training answers open with, and those that they hold."""

    def native_logits(self, rows: Sequence[TokenRow], clips: Sequence[Tensor]) -> Tensor:
        """[rows, longest, vocabulary], with each row's tokens first and padding after."""
        embeddings, mask = self.padded_embeddings(rows, clips, "right")
        return self.llm(inputs_embeds=embeddings, attention_mask=mask, use_cache=False).logits

    def native_generate(self, rows: Sequence[TokenRow], clips: Sequence[Tensor], limit: int) -> list[list[int]]:
        """Up to `limit` greedy tokens for each row. Whatever follows a stop token is padding."""
        embeddings, mask = self.padded_embeddings(rows, clips, "left")
        return self.llm.generate(inputs_embeds=embeddings, attention_mask=mask, **self.greedy(limit)).tolist()

    def upstream_forward(self, wave: Tensor, language: str) -> tuple[list[int], Tensor] | None:
        """The prompt and logits of a transcription request, by the makers' processor and forward, if there are any."""
        return None

    def greedy(self, limit: int) -> dict[str, Any]:
        """Options for `generate` that switch off whatever sampling and bans the checkpoint asks for."""
        return {
            "max_new_tokens": limit,
            "do_sample": False,
            "num_beams": 1,
            "repetition_penalty": 1.0,
            "no_repeat_ngram_size": 0,
            "min_length": 0,
            **dict.fromkeys(["min_new_tokens", "bad_words_ids", "sequence_bias", "forced_eos_token_id"]),
            **dict.fromkeys(["suppress_tokens", "begin_suppress_tokens"]),
            "use_cache": True,
            "eos_token_id": sorted(self.processor.stop_ids),
            "pad_token_id": self.processor.terminator,
        }

    def padded_ids(self, rows: Sequence[TokenRow], side: str) -> tuple[Tensor, Tensor]:
        inputs = [torch.tensor(row.inputs, device=self.compute.device) for row in rows]
        pad = nn.utils.rnn.pad_sequence
        ids = pad(inputs, batch_first=True, padding_value=self.processor.terminator, padding_side=side)
        return ids, pad([torch.ones_like(row) for row in inputs], batch_first=True, padding_side=side)

    def padded_embeddings(self, rows: Sequence[TokenRow], clips: Sequence[Tensor], side: str) -> tuple[Tensor, Tensor]:
        ids, mask = self.padded_ids(rows, side)
        audio_at = (ids.flatten() == AUDIO).nonzero()[:, 0]
        return self.embed(ids.flatten(), audio_at, clips).unflatten(0, ids.shape), mask
