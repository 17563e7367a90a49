"""The models that the comparisons run on. Each is fetched or made when it is first needed."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import random_models
import torch
from plain_loop import LORA_RANK, LORA_TARGETS
from processes import apart
from random_salm import Conformer, save_salm_around
from transformers import Qwen3Config

from eartune.checkpoint.source import locate
from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE
from eartune.models.loading import compose_model
from eartune.runs.run import Run
from sides.decoding import CANDIDATES, checkpoint_steps
from sides.training import train_run
from sides.work import Work


class Shapes(NamedTuple):
    description: str
    encoder: dict[str, Any]
    llm: dict[str, Any]
    whisper: dict[str, Any]
    qwen3_asr_encoder: dict[str, Any]
    conformer: Conformer


LARGE = Shapes(
    "random weights in the shapes of whisper-large-v3's encoder, Qwen3-1.7B, Qwen3-ASR-1.7B and whisper-tiny",
    encoder={
        "sizes": {"d_model": 1280, "layers": 32, "attention_heads": 20, "ffn_dim": 5120},
        "num_mel_bins": 128,
        "decoder_layers": 1,
        "init_std": 0.02,
    },
    llm={
        "hidden_size": 2048,
        "intermediate_size": 6144,
        "num_hidden_layers": 28,
        "num_attention_heads": 16,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "vocab_size": 151_936,
        "tie_word_embeddings": True,
        "initializer_range": 0.02,
    },
    whisper={
        "sizes": {"d_model": 384, "layers": 4, "attention_heads": 6, "ffn_dim": 1536},
        "vocab_size": 51_865,
        "init_std": 0.02,
    },
    qwen3_asr_encoder={
        "d_model": 1024,
        "encoder_layers": 24,
        "encoder_attention_heads": 16,
        "encoder_ffn_dim": 4096,
        "downsample_hidden_size": 480,
    },
    conformer=Conformer(width=512, heads=8, layers=17, mels=80, channels=256),
)
TINY = Shapes(
    "tiny random weights",
    encoder={},
    llm=random_models.TINY_LLM | {"head_dim": 32},
    whisper={},
    qwen3_asr_encoder={
        "d_model": 32,
        "encoder_layers": 1,
        "encoder_attention_heads": 1,
        "encoder_ffn_dim": 64,
        "downsample_hidden_size": 8,
    },
    conformer=Conformer(),
)


class Models:
    """With `shapes`, every weight is random and nothing is fetched. A run that is not given is trained on `work`."""

    def __init__(self, work: Work, shapes: Shapes | None, names: dict[str, str | None]) -> None:
        self._work, self._shapes, self._names, self._scratch = work, shapes, names, work.scratch

    @cached_property
    def composed(self) -> tuple[Path, ...]:
        if not self._shapes:
            return locate(self._names["encoder"]), locate(self._names["llm"])
        return (
            self._make(random_models.save_whisper, "encoder", **self._shapes.encoder),
            self._make(random_models.save_llm, "llm", Qwen3Config, torch.bfloat16, **self._shapes.llm),
        )

    @cached_property
    def run(self) -> tuple[Path, ...]:
        """The two bases, and a run on them."""
        if name := self._names["run"]:
            run = Path(name).resolve()
        else:
            apart(train_run, replace(self._work, model=self.composed), run := self._scratch / "run")
        if (found := len(checkpoint_steps(Run(run)))) != CANDIDATES:
            cause = f"{CANDIDATES} checkpoints are needed, and this run keeps {found}."
            raise EartuneError(f"{cause} Without --run, one is trained on --data.", run)
        return *self.composed, run

    @cached_property
    def export(self) -> tuple[Path, ...]:
        if name := self._names["model"] or self._names["run"]:
            return (locate(name),)
        if not self._shapes:
            return (self.run[-1] / "model",)
        work, folder = replace(self._work, model=self.composed), self._scratch / "export"
        apart(_export_untrained, work, folder)
        return (folder,)

    @cached_property
    def salm(self) -> tuple[Path, ...]:
        parts = self.composed[1], (self._shapes or LARGE).conformer, LORA_RANK, LORA_TARGETS
        return (apart(save_salm_around, self._scratch / "salm", *parts),)

    @cached_property
    def whisper(self) -> tuple[Path, ...]:
        if not self._shapes:
            return (locate(self._names["whisper"]),)
        return (self._make(random_models.save_whisper, "whisper", **self._shapes.whisper),)

    @cached_property
    def qwen3_asr(self) -> tuple[Path, ...]:
        shapes = self._shapes or LARGE
        return (self._make(random_models.save_qwen3_asr, "qwen", shapes.qwen3_asr_encoder, shapes.llm, torch.bfloat16),)

    def _make(self, save: Callable[..., Path], name: str, *arguments: Any, **options: Any) -> Path:
        return apart(_on_device, self._work.device, partial(save, self._scratch / name, *arguments, **options))


def _on_device(device: str, save: Callable[[], Path]) -> Path:
    # A CPU would take minutes to draw billions of random numbers.
    with torch.device(device):
        return save()


def _export_untrained(work: Work, folder: Path) -> None:
    model = compose_model(*work.model, work.recipe())
    with model.compute.autocast():
        model.update_padding_memory([torch.randn(SAMPLE_RATE, device=model.compute.device)], step=0)
    model.export(folder)
