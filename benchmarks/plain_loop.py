"""The usual way to train a speech LLM with Transformers: the yardstick for speed, and the reference for correctness.

Every step runs the encoder over 30 s for each clip, pads a shuffled batch of 8, and computes logits at every position.
It shares nothing with eartune but the connector's layers and the audio decoder.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from peft import LoraConfig, inject_adapter_in_model
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModelForCausalLM, AutoTokenizer, WhisperFeatureExtractor, get_linear_schedule_with_warmup
from transformers.models.whisper.modeling_whisper import WhisperEncoder, WhisperModel

from eartune.audio.decode import load_audio
from eartune.core.records import Example
from eartune.models.device import Compute
from eartune.models.layers.connectors import CONNECTORS

PROMPT = "Transcribe the audio."
LORA_RANK, LORA_TARGETS = 32, ["q_proj", "k_proj", "v_proj", "o_proj"]
TRAINING_ROWS = 8


class PlainModel(nn.Module):
    def __init__(
        self, encoder: WhisperEncoder, features: Path, llm: Path, compute: Compute, kind: str, frames_per_token: int
    ) -> None:
        super().__init__()
        self.compute, self.frames_per_token = compute, frames_per_token
        self.features, self.tokenizer = (
            WhisperFeatureExtractor.from_pretrained(features),
            AutoTokenizer.from_pretrained(llm),
        )
        self.encoder = encoder.requires_grad_(False)
        self.llm = AutoModelForCausalLM.from_pretrained(llm, dtype=compute.dtype).requires_grad_(False)
        self.connector = CONNECTORS[kind](encoder.config.d_model, self.llm.config.hidden_size, frames_per_token)
        chat = [{"role": "user", "content": f"{PROMPT}\n@AUDIO@"}]
        text = self.tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True)
        self.before, self.after = (
            self.tokenizer.encode(part, add_special_tokens=False) for part in text.split("@AUDIO@")
        )

    @classmethod
    def for_training(
        cls, whisper: Path, llm: Path, compute: Compute, kind: str = "stack", train_encoder: bool = False
    ) -> "PlainModel":
        model = cls(WhisperModel.from_pretrained(whisper, dtype=compute.dtype).encoder, whisper, llm, compute, kind, 8)
        add_lora(model.llm)
        model.encoder.requires_grad_(train_encoder).embed_positions.requires_grad_(False)
        return ready_to_train(model, compute)

    def count_tokens(self, example: Example, samples: int) -> int:
        """Of the audio and the answer, which is what rows differ in."""
        return self._audio_tokens(samples) + len(self.tokenizer.encode(example.text, add_special_tokens=False))

    def collate(self, examples: Sequence[Example], with_targets: bool) -> dict[str, Any]:
        waves = [load_audio(example.audio[0]) for example in examples]
        counts = [self._audio_tokens(len(wave)) for wave in waves]
        end = self.tokenizer.eos_token_id
        targets = [
            [*self.tokenizer.encode(example.text, add_special_tokens=False), end] * with_targets for example in examples
        ]
        rows = [
            self.before + [end] * count + self.after + target for count, target in zip(counts, targets, strict=True)
        ]
        width = max(map(len, rows))
        ids, mask = np.full((len(rows), width), end), np.zeros((len(rows), width), dtype=np.int64)
        labels, starts = np.full_like(ids, -100), []
        for index, (row, target) in enumerate(zip(rows, targets, strict=True)):
            # `generate` continues from the right edge, so its padding goes on the left.
            first = 0 if with_targets else width - len(row)
            ids[index, first : first + len(row)], mask[index, first : first + len(row)] = row, 1
            labels[index, len(row) - len(target) : len(row)] = target
            starts.append(first + len(self.before))
        mel = self.features(waves, sampling_rate=16_000, return_tensors="pt").input_features
        tensors = {"ids": torch.tensor(ids), "mask": torch.tensor(mask), "labels": torch.tensor(labels), "mel": mel}
        return tensors | {"counts": counts, "starts": starts}

    def embed(self, batch: dict[str, Any]) -> Tensor:
        frames = self.encoder(batch["mel"].to(self.compute.device, self.encoder.dtype)).last_hidden_state
        frames = F.pad(frames, (0, 0, 0, -frames.shape[1] % self.frames_per_token))
        audio = self.connector(list(frames)).unflatten(0, (len(frames), -1))
        embeddings = self.llm.get_input_embeddings()(batch["ids"].to(self.compute.device)).clone()
        for row, (start, count) in enumerate(zip(batch["starts"], batch["counts"], strict=True)):
            embeddings[row, start : start + count] = audio[row, :count]
        return embeddings

    def loss(self, batch: dict[str, Any]) -> Tensor:
        mask, labels = (batch[name].to(self.compute.device) for name in ("mask", "labels"))
        with self.compute.autocast():
            return self.llm(inputs_embeds=self.embed(batch), attention_mask=mask, labels=labels).loss

    @torch.no_grad()
    def generate(self, batch: dict[str, Any], limit: int) -> list[list[int]]:
        mask, end = batch["mask"].to(self.compute.device), self.tokenizer.eos_token_id
        with self.compute.autocast():
            options = {"max_new_tokens": limit, "do_sample": False, "eos_token_id": end, "pad_token_id": end}
            rows = self.llm.generate(inputs_embeds=self.embed(batch), attention_mask=mask, **options).tolist()
        return until(end, rows)

    def _audio_tokens(self, samples: int) -> int:
        return math.ceil(math.ceil(samples / 320) / self.frames_per_token)


def add_lora(llm: nn.Module) -> None:
    inject_adapter_in_model(LoraConfig(r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules=LORA_TARGETS), llm)


def ready_to_train(model: Any, compute: Compute) -> Any:
    for parameter in model.parameters():
        parameter.data = parameter.data.float() if parameter.requires_grad else parameter.data
    return model.to(compute.device)


def until(end: int, rows: list[list[int]]) -> list[list[int]]:
    return [row[: row.index(end)] if end in row else row for row in rows]


def batches(
    model: Any, examples: Sequence[Example], with_targets: bool, workers: int, **order: Any
) -> torch.utils.data.DataLoader:
    """`order` is the loader's options that say which rows share a batch."""
    return torch.utils.data.DataLoader(
        examples,
        **order,
        collate_fn=lambda rows: model.collate(rows, with_targets),
        num_workers=workers,
        persistent_workers=workers > 0,
    )


def buckets(lengths: Sequence[int], rows: int) -> list[list[int]]:
    """Positions, in batches of like length."""
    by_length = sorted(range(len(lengths)), key=lengths.__getitem__)
    return [by_length[start : start + rows] for start in range(0, len(lengths), rows)]


def train(
    model: Any, examples: Sequence[Example], epochs: int, workers: int, lengths: Sequence[int] | None = None
) -> float:
    """Takes any model with a `collate` and a `loss`. Returns the last loss.

    With `lengths`, rows of like length share a batch, and it is the batches that are shuffled.
    """
    order: dict[str, Any] = {"batch_size": TRAINING_ROWS, "shuffle": True}
    if lengths:
        order = {"batch_sampler": torch.utils.data.SubsetRandomSampler(buckets(lengths, TRAINING_ROWS))}
    loader = batches(model, examples, True, workers, **order)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, lr=3e-4)
    schedule = get_linear_schedule_with_warmup(optimizer, 20, epochs * len(loader))
    model.train()
    for _ in range(epochs):
        for batch in loader:
            loss = model.loss(batch)
            loss.backward()
            nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    return loss.item()
