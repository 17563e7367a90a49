"""Granite Speech's spectrogram. Transformers computes it with torchaudio, which eartune does not depend on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from transformers import BatchFeature, SequenceFeatureExtractor
from transformers.audio_utils import mel_filter_bank

from eartune.core.records import SAMPLE_RATE

_MEL_DEFAULTS = {"n_fft": 512, "win_length": 400, "hop_length": 160, "n_mels": 80}


class GraniteFeatures(SequenceFeatureExtractor):
    """Stands in for GraniteSpeechFeatureExtractor, for one clip at a time."""

    def __init__(self, stored: dict[str, Any]) -> None:
        mel = {key: stored.get("melspec_kwargs", stored).get(key, value) for key, value in _MEL_DEFAULTS.items()}
        super().__init__(feature_size=mel["n_mels"], sampling_rate=SAMPLE_RATE, padding_value=0.0)
        self._fft, self._hop, self._window = mel["n_fft"], mel["hop_length"], torch.hann_window(mel["win_length"])
        bank = mel_filter_bank(self._fft // 2 + 1, mel["n_mels"], 0, SAMPLE_RATE / 2, SAMPLE_RATE, mel_scale="htk")
        self._bank = torch.from_numpy(bank).float()
        self._block = stored.get("projector_window_size", 15)
        self._queries = self._block // stored.get("projector_downsample_rate", 5)

    def count_tokens(self, samples: int) -> int:
        return -(-((samples // self._hop + 1) // 2) // self._block) * self._queries

    def __call__(self, audio: Sequence[np.ndarray], **options: Any) -> BatchFeature:
        wave = torch.as_tensor(np.asarray(audio, dtype=np.float32)).flatten()
        spectrum = torch.stft(wave, self._fft, self._hop, len(self._window), self._window, return_complex=True)
        log_mel = (spectrum.abs().square().T @ self._bank).clamp(min=1e-10).log10()
        log_mel = log_mel.maximum(log_mel.max() - 8) / 4 + 1
        pairs, tokens = len(log_mel) // 2, self.count_tokens(len(wave))
        return BatchFeature(
            {
                "input_features": log_mel[: 2 * pairs].reshape(1, pairs, -1),
                "input_features_mask": torch.ones(1, tokens, dtype=torch.bool),
                "audio_embed_sizes": [tokens],
            }
        )
