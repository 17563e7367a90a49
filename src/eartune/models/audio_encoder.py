"""Clips to encoder output, through the cache when there is one."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from eartune.audio.decode import load_audio
from eartune.core.fingerprint import audio_fingerprint, fingerprint
from eartune.core.parallel import prefetch
from eartune.core.progress import progress
from eartune.core.records import SAMPLE_RATE, AudioRef
from eartune.models.encoder_cache import EncoderCache
from eartune.models.speech_lm import SpeechLM


class EncoderInput(NamedTuple):
    """Encoder output from the cache, or a wave that is still to be encoded and then stored under `key`."""

    tensor: Tensor
    encoded: bool = False
    key: str | None = None


class AudioEncoder:
    def __init__(self, model: SpeechLM, cache: EncoderCache | None = None, training: bool = False) -> None:
        self._model, self._cache, self._training = model, cache, training
        self.caches = cache is not None
        self._held: dict[AudioRef, Tensor] = {}

    def fetch(self, clip: AudioRef) -> EncoderInput:
        """Disk work only, for a worker thread."""
        if clip in self._held:
            return EncoderInput(self._held[clip], encoded=True)
        key = self._key(clip) if self._cache else None
        if self._cache and key and (frames := self._cache.get(key)) is not None:
            return EncoderInput(frames.to(self._model.compute.device), encoded=True)
        return EncoderInput(torch.from_numpy(load_audio(clip)), key=key)

    def encode(self, fetched: Sequence[EncoderInput], fixed_batch: bool = False) -> list[Tensor]:
        clips = [item.tensor for item in fetched]
        waves = [index for index, item in enumerate(fetched) if not item.encoded]
        encode = self._model.encode_for_training if self._training else self._model.encode
        # A clip's last bits depend on its batch. On a CPU, where runs repeat to the bit, that must not follow from what
        # the cache happens to hold.
        repeats = self._model.compute.device.type == "cpu" and not fixed_batch
        alone = {index for index in waves if repeats and fetched[index].key}
        waves = [index for index in waves if index not in alone]
        batches = [[waves[place] for place in batch] for batch in self._batches([len(clips[i]) for i in waves])]
        for indices in batches + [[index] for index in sorted(alone)]:
            with self._model.compute.autocast():
                encoded = encode([clips[index].to(self._model.compute.device) for index in indices])
            for index, frames in zip(indices, encoded, strict=True):
                clips[index] = frames.to(self._model.compute.dtype)
                if self._cache and (key := fetched[index].key):
                    self._cache.put(key, clips[index])
        return clips

    @torch.no_grad()
    def encode_clips(self, clips: Iterable[AudioRef]) -> list[Tensor]:
        return self.encode([self.fetch(clip) for clip in clips])

    @contextmanager
    def holding(self, clips: Sequence[AudioRef], encoded: Sequence[Tensor] = ()) -> Iterator[None]:
        """Encode these once, unless they are `encoded` already, for several uses. No weight may change meanwhile."""
        before = self._held
        self._held = before | dict(zip(clips, encoded or self.encode_clips(clips), strict=True))
        try:
            yield
        finally:
            self._held = before

    @torch.no_grad()
    def fill(self, clips: Sequence[AudioRef], samples: Sequence[int]) -> None:
        """Cache the clips ahead of use, in batches of like length, until the budget is spent."""
        if (cache := self._cache) is None or cache.full:
            return

        def fetch_batch(batch: list[int]) -> tuple[int, list[EncoderInput]]:
            keys = {self._key(clips[index]): clips[index] for index in batch}
            # Whole batches, so that after a stop or damage each clip is computed as before, to the same bits.
            missing = any(cache.get(key) is None for key in keys)
            waves = [EncoderInput(torch.from_numpy(load_audio(clip)), key=key) for key, clip in keys.items() if missing]
            return len(batch), waves

        with progress("Encoding audio", len(clips)) as advance:
            for count, fetched in prefetch(fetch_batch, self._batches(samples), ahead=8):
                self.encode(fetched, fixed_batch=True)
                advance(count)
                if cache.full:
                    break

    def _key(self, clip: AudioRef) -> str:
        return fingerprint(audio_fingerprint(clip), self._training)

    def _batches(self, samples: Sequence[int]) -> Iterator[list[int]]:
        most_clips, most_seconds = (12, 32) if self._model.compute.device.type == "cpu" else (64, 480)
        batch: list[int] = []
        for index in sorted(range(len(samples)), key=lambda index: -samples[index]):
            if batch and (
                len(batch) == most_clips or (len(batch) + 1) * samples[batch[0]] > most_seconds * SAMPLE_RATE
            ):
                yield batch
                batch = []
            batch.append(index)
        if batch:
            yield batch
