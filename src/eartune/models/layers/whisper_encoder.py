"""Whisper's encoder over packed clips, without computing 30 s for each.

Whisper's real frames attend to its padding, so cutting the padding off changes them. But the padding's keys and
values barely depend on the clip. The `memory` window keeps their average, and lets a clip's own frames attend to it.
The padding's positions are so alike that one in several can stand for its neighbours.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from eartune.core.records import SAMPLE_RATE
from eartune.models.layers.attention import Segments, accept_layouts
from eartune.models.layers.audio_attention import attend_to_frames
from eartune.models.llama_cpp_window import QUIETEST_MEL
from eartune.recipe.schema import Window

SAMPLES_PER_FRAME = 320
# Half a second of real padding, which does depend on how the clip ends.
TAIL_FRAMES = 25
# Attending to every tenth position of the padding gives nearly the same features, for a fraction of the attention.
MEMORY_STRIDE = 10


def count_frames(samples: int) -> int:
    return -(-samples // SAMPLES_PER_FRAME)


def own_frames(queries: Sequence[int], frames: Sequence[int], device: torch.device) -> Segments:
    """For clips end to end. A clip's queries see its frames, and nothing else."""
    return Segments(queries, np.split(np.arange(sum(frames)), np.cumsum(frames)[:-1]), causal=False, device=device)


class Memory(nn.Module):
    """What the encoder computes for padding, by position: each layer's keys and values, and the output."""

    keys: Tensor
    values: Tensor
    output: Tensor
    # Clips attend to one stored position in this many. It is part of the model, which learns on the features it gives.
    stride: Tensor

    def __init__(self, config: Any) -> None:
        super().__init__()
        heads, frames = config.encoder_attention_heads, config.max_source_positions
        for name in ("keys", "values"):
            self.register_buffer(name, torch.zeros(config.encoder_layers, frames, heads, config.d_model // heads))
        self.register_buffer("output", torch.zeros(frames, config.d_model))
        self.register_buffer("stride", torch.tensor(1))

    @property
    def sampled(self) -> slice:
        stride = int(self.stride)
        return slice(stride // 2, None, stride)

    def segments(self, queries: Sequence[int], frames: Sequence[int]) -> Segments:
        """For clips end to end, followed by the sampled positions, each of which counts for `stride`.

        A clip's queries see its frames, and the stored ones after them.
        """
        starts, stored = np.cumsum([0, *frames]), np.arange(len(self.output))[self.sampled]
        keys = [
            np.concatenate([start + np.arange(length), starts[-1] + np.flatnonzero(stored >= length)])
            for start, length in zip(starts, frames, strict=False)
        ]
        stride, device = int(self.stride), self.output.device
        weights = F.pad(torch.ones(sum(frames), device=device), (0, len(stored)), value=stride) if stride > 1 else None
        return Segments(queries, keys, False, device, weights)


class WindowedEncoder(nn.Module):
    def __init__(self, whisper: Any, feature_extractor: Any, window: Window) -> None:
        super().__init__()
        accept_layouts(whisper)
        self.whisper, self.feature_extractor, self.window = whisper, feature_extractor, window
        self.window_frames: int = whisper.config.max_source_positions
        self.memory = Memory(whisper.config).to(whisper.dtype) if window == "memory" else None
        self._mel_filters = torch.from_numpy(feature_extractor.mel_filters).float().T.contiguous()

    def forward(self, waves: Sequence[Tensor], window: Window | None = None) -> list[Tensor]:
        """[frames, width] for each wave of at most 30 s: its own frames and whatever padding the window computes."""
        window = window or self.window
        lengths = [
            self.window_frames if window == "padded" else min(self.window_frames, count_frames(len(wave)) + TAIL_FRAMES)
            for wave in waves
        ]
        if window == "memory":
            return self._run(waves, lengths, _WithMemory(self, lengths))
        if window == "padded" and waves[0].is_cpu:
            # One window keeps the cores busy. The activations of several are too large for the allocator to reuse.
            return [self._run([wave], lengths[:1], _Windows(self.window_frames))[0] for wave in waves]
        if window == "padded":
            return self._run(waves, lengths, _Windows(self.window_frames))
        return self._run(waves, lengths, own_frames(lengths, lengths, waves[0].device))

    def whole_windows(self, wave: Tensor, count: int) -> Tensor:
        """Every frame of the wave padded to `count` windows, which share one spectrogram and so its floor."""
        mel = self._log_mel([wave], count * self.window_frames)[0]
        mel = mel.clamp(min=QUIETEST_MEL).to(self.whisper.conv1.weight.dtype)
        return self.whisper(mel.unflatten(1, (count, -1)).transpose(0, 1)).last_hidden_state.flatten(0, 1)

    @torch.no_grad()
    def remember(self, waves: Sequence[Tensor], stride: int = 1) -> None:
        """Average the padding that follows the middle second of each wave."""
        if self.memory is None:
            return
        starts = [max(0, len(wave) - SAMPLE_RATE) // 2 for wave in waves]
        seconds = [wave[start : start + SAMPLE_RATE] for wave, start in zip(waves, starts, strict=True)]
        lengths = [self.window_frames] * len(waves)
        recorder = _Recording(self.window_frames)
        self.memory.output.copy_(torch.stack(self._run(seconds, lengths, recorder)).mean(0))
        self.memory.stride.fill_(stride)
        self.memory.keys.copy_(torch.stack(recorder.keys))
        self.memory.values.copy_(torch.stack(recorder.values))

    def _run(self, waves: Sequence[Tensor], lengths: list[int], layout: Any) -> list[Tensor]:
        whisper = self.whisper
        # One frame more than is kept, so that the convolutions meet padding there and not the tensor's edge.
        frames = self._convolve(waves, min(self.window_frames, max(lengths) + 1))
        frames = frames + whisper.embed_positions.weight[: frames.shape[1]]
        hidden = torch.cat([clip[:length] for clip, length in zip(frames.unbind(), lengths, strict=True)])[None]
        for layer in whisper.layers:
            hidden = layer(hidden, None, layout=layout)
        return list(whisper.layer_norm(hidden)[0].split(lengths))

    def _convolve(self, waves: Sequence[Tensor], count: int) -> Tensor:
        """[waves, count, width]. Past the waves, all frames but the last are the same, so only one is computed."""
        whisper, computed = self.whisper, count_frames(max(map(len, waves))) + TAIL_FRAMES + 1
        mel = self._log_mel(waves, min(count, computed)).to(whisper.conv1.weight.dtype)
        frames = F.gelu(whisper.conv2(F.gelu(whisper.conv1(mel)))).transpose(1, 2)
        if count <= computed:
            return frames
        return torch.cat([frames[:, :-1], frames[:, -2:-1].expand(-1, count - computed, -1), frames[:, -1:]], 1)

    def _log_mel(self, waves: Sequence[Tensor], frames: int) -> Tensor:
        """The feature extractor's values, on the model's device and for `frames` alone."""
        batch = torch.stack([F.pad(wave, (0, frames * SAMPLES_PER_FRAME - len(wave))) for wave in waves])
        size, hop = self.feature_extractor.n_fft, self.feature_extractor.hop_length
        with torch.autocast(batch.device.type, enabled=False):
            window = torch.hann_window(size, device=batch.device)
            spectrum = torch.stft(batch, size, hop, window=window, return_complex=True)[..., :-1]
            power = spectrum.real.square() + spectrum.imag.square()
            mel = (self._mel_filters.to(batch.device) @ power).clamp(min=1e-10).log10()
            return (torch.maximum(mel, mel.amax((1, 2), keepdim=True) - 8) + 4) / 4


class _Windows:
    """Clips of one length, which need no gathering and no mask."""

    def __init__(self, frames: int) -> None:
        self._frames = frames

    def attend(
        self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        query, key, value = (states.unflatten(0, (-1, self._frames)).transpose(1, 2) for states in (query, key, value))
        return attend_to_frames(query, key, value, None, scale).transpose(1, 2).flatten(0, 1)


class _WithMemory:
    def __init__(self, encoder: WindowedEncoder, lengths: Sequence[int]) -> None:
        memory = encoder.memory
        assert memory is not None
        keys, values = memory.keys[:, memory.sampled], memory.values[:, memory.sampled]
        self._stored = {layer.self_attn: (keys[n], values[n]) for n, layer in enumerate(encoder.whisper.layers)}
        self._segments = memory.segments(lengths, lengths)

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, *options: Any) -> Tensor:
        keys, values = self._stored[layer]
        return self._segments.attend(layer, query, torch.cat([key, keys]), torch.cat([value, values]), *options)


class _Recording:
    def __init__(self, window_frames: int) -> None:
        self._windows, self._window_frames = _Windows(window_frames), window_frames
        self.keys: list[Tensor] = []
        self.values: list[Tensor] = []

    def attend(self, layer: nn.Module, query: Tensor, key: Tensor, value: Tensor, *options: Any) -> Tensor:
        self.keys.append(key.unflatten(0, (-1, self._window_frames)).mean(0))
        self.values.append(value.unflatten(0, (-1, self._window_frames)).mean(0))
        return self._windows.attend(layer, query, key, value, *options)
