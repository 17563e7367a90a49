"""Turns audio into the input of vLLM's Ultravox. vLLM runs this file from the model's folder, without eartune."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoTokenizer, BatchFeature, ProcessorMixin, WhisperFeatureExtractor

_SAMPLES_PER_FRAME, _MELS_PER_FRAME = 320, 2


class WindowProcessor(ProcessorMixin):
    """Each 30 s window is padded, as in training. vLLM then keeps the tokens that `audio_token_len` counts."""

    audio_token_replacement = "<|audio|>"

    def __init__(self, audio_processor: Any, tokenizer: Any, settings: dict[str, Any]) -> None:
        self.audio_processor, self.tokenizer, self.settings = audio_processor, tokenizer, settings

    @classmethod
    def from_pretrained(cls, folder: str, tokenizer: Any = None, **_: Any) -> "WindowProcessor":
        from transformers.utils import cached_file

        settings = json.loads(Path(cached_file(folder, "processor_config.json")).read_text())
        extractor = WhisperFeatureExtractor.from_pretrained(folder)
        return cls(extractor, AutoTokenizer.from_pretrained(folder) if tokenizer is None else tokenizer, settings)

    def __call__(self, text: str, audios: Any = (), **_: Any) -> BatchFeature:
        size = self.audio_processor.n_samples
        clips = [np.split(wave, range(size, len(wave), size)) for wave in map(np.asarray, audios)]
        windows = [window for clip in clips for window in clip]
        first, *rest = text.split(self.audio_token_replacement)
        for clip, after in zip(clips, rest, strict=True):
            first += self.audio_token_replacement * sum(map(self._count_tokens, clip)) + after
        rate = self.audio_processor.sampling_rate
        return BatchFeature(
            {
                "input_ids": torch.tensor([self.tokenizer.encode(first, add_special_tokens=False)]),
                "audio_values": self.audio_processor(windows, sampling_rate=rate, return_tensors="pt").input_features,
                "audio_lens": torch.tensor([self._count_attended(window) for window in windows]),
                "audio_token_len": torch.tensor([self._count_tokens(window) for window in windows]),
                "audio_num_chunks": torch.tensor([len(clip) for clip in clips]),
            }
        )

    def _count_tokens(self, window: np.ndarray) -> int:
        samples = self.audio_processor.n_samples if self.settings["keeps_padding"] else max(1, len(window))
        return -(-samples // (_SAMPLES_PER_FRAME * self.settings["frames_per_token"]))

    def _count_attended(self, window: np.ndarray) -> int:
        frames = -(-len(window) // _SAMPLES_PER_FRAME) + self.settings["attended_padding_frames"]
        return min(self.audio_processor.nb_max_frames, _MELS_PER_FRAME * frames)
