"""NeMo's mel spectrogram and FastConformer. Transformers' ParakeetEncoder is the same network."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import ParakeetEncoderConfig

from eartune.checkpoint.families.salm_config import Conformer, Preprocessor
from eartune.core.records import SAMPLE_RATE

# A standard deviation needs two frames.
_LEAST_FRAMES = 2
_STD_FLOOR = 1e-5


class MelFeatures(nn.Module):
    """The window and the filters are the checkpoint's own. There is no dither, so that output can be cached."""

    window: Tensor
    fb: Tensor

    def __init__(self, config: Preprocessor) -> None:
        super().__init__()
        size = config.n_window_size or int((config.window_size or 0) * SAMPLE_RATE)
        self.hop = config.n_window_stride or int((config.window_stride or 0) * SAMPLE_RATE)
        self._config, self._fft_size = config, config.n_fft or 1 << (size - 1).bit_length()
        self.register_buffer("window", torch.zeros(size))
        self.register_buffer("fb", torch.zeros(1, config.features, self._fft_size // 2 + 1))

    def count_frames(self, samples: int) -> int:
        return max(_LEAST_FRAMES, samples // self.hop)

    def forward(self, waves: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """[waves, frames, features], zero after each wave's end, and the mask of its real frames."""
        config, counts = self._config, [self.count_frames(len(wave)) for wave in waves]
        with torch.autocast(self.fb.device.type, enabled=False):
            emphasised = [torch.cat([wave[:1], wave[1:] - (config.preemph or 0) * wave[:-1]]) for wave in waves]
            batch = F.pad(nn.utils.rnn.pad_sequence(emphasised, batch_first=True), (0, self.hop))
            spectrum = torch.stft(
                batch, self._fft_size, self.hop, len(self.window), self.window, pad_mode="constant", return_complex=True
            )
            power = spectrum[..., : max(counts)].abs().pow(config.mag_power)
            mel = (self.fb @ power + config.log_zero_guard_value).log().transpose(1, 2)
            frames = torch.tensor(counts, device=mel.device)[:, None, None]
            real = torch.arange(max(counts), device=mel.device)[:, None] < frames
            if config.normalize == "per_feature":
                mel = (mel - (mel * real).sum(1, keepdim=True) / frames) * real
                mel = mel / ((mel.square().sum(1, keepdim=True) / (frames - 1)).sqrt() + _STD_FLOOR)
            return mel * real, real[..., 0]


class FastConformer(nn.Module):
    def __init__(self, features: MelFeatures, parakeet: Any, chunk_seconds: float | None) -> None:
        super().__init__()
        self.features, self.parakeet = features, parakeet
        self._chunk_samples = round(chunk_seconds * SAMPLE_RATE) if chunk_seconds else None
        for module in parakeet.modules():
            # Its gains are float32 when they train, and its statistics must be of the same type.
            if isinstance(module, nn.BatchNorm1d):
                module.float()

    def count_tokens(self, samples: int) -> int:
        return sum(map(self._tokens_in_chunk, self._chunk_lengths(samples)))

    def forward(self, waves: Sequence[Tensor]) -> list[Tensor]:
        chunks = [chunk for wave in waves for chunk in wave.split(self._chunk_lengths(len(wave)))]
        mel, mask = self.features(chunks)
        encoded = self.parakeet(input_features=mel.to(self.parakeet.dtype), attention_mask=mask).last_hidden_state
        real = [frames[: self._tokens_in_chunk(len(chunk))] for frames, chunk in zip(encoded, chunks, strict=True)]
        return list(torch.cat(real).split([self.count_tokens(len(wave)) for wave in waves]))

    def _tokens_in_chunk(self, samples: int) -> int:
        return -(-self.features.count_frames(samples) // self.parakeet.config.subsampling_factor)

    def _chunk_lengths(self, samples: int) -> list[int]:
        """A tail too short to normalize joins the chunk before it."""
        size, last_start = self._chunk_samples or samples + 1, samples - _LEAST_FRAMES * self.features.hop
        return [end - start for start, end in pairwise([0, *range(size, last_start + 1, size), samples])]


def parakeet_config(conformer: Conformer) -> ParakeetEncoderConfig:
    channels = conformer.subsampling_conv_channels
    return ParakeetEncoderConfig(
        hidden_size=conformer.d_model,
        num_hidden_layers=conformer.n_layers,
        num_attention_heads=conformer.n_heads,
        intermediate_size=conformer.d_model * conformer.ff_expansion_factor,
        conv_kernel_size=conformer.conv_kernel_size,
        num_mel_bins=conformer.feat_in,
        subsampling_factor=conformer.subsampling_factor,
        subsampling_conv_channels=conformer.d_model if channels == -1 else channels,
        scale_input=conformer.xscaling,
        attention_bias=conformer.use_bias,
        convolution_bias=conformer.use_bias,
        dropout=conformer.dropout_pre_encoder,
        dropout_positions=conformer.dropout_emb,
        activation_dropout=conformer.dropout,
        attention_dropout=conformer.dropout_att,
        layerdrop=0.0,
    )
