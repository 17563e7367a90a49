"""The decoder for a closed set of labels: each answer comes with every label's score."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import batched, chain, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from eartune.audio.decode import count_samples, cut
from eartune.core.errors import EartuneError, UsageError
from eartune.core.parallel import prefetch
from eartune.core.progress import say
from eartune.core.records import SAMPLE_RATE, AudioRef, Prediction, Request
from eartune.decoding.backends.builtin import TorchBackend
from eartune.decoding.decoder import Decoder
from eartune.decoding.generation import Generation, Limits
from eartune.decoding.label_scorer import LabelScorer
from eartune.decoding.probe import Probe
from eartune.models.audio_encoder import AudioEncoder
from eartune.recipe.schema import Recipe

_ENCODED_TOGETHER = 64


@dataclass(frozen=True)
class Labels:
    """With a `positive`, there are two labels, and a prediction carries that one's log-odds."""

    names: Sequence[str]
    positive: str | None = None

    def __post_init__(self) -> None:
        if self.positive is not None and (len(self.names) != 2 or self.positive not in self.names):
            raise UsageError(f"positive must be one of two labels, and they are {', '.join(self.names[:10])}.")

    def log_odds(self, log_probs: np.ndarray) -> float | None:
        if self.positive is None:
            return None
        index = self.names.index(self.positive)
        return float(log_probs[index] - log_probs[1 - index])

    def prediction(self, name: str, log_probs: np.ndarray, text: str | None = None) -> Prediction:
        """Without a `text`, the answer is the likeliest label."""
        scores = dict(zip(self.names, log_probs.tolist(), strict=True))
        answer = self.names[int(log_probs.argmax())] if text is None else text
        return Prediction(name, answer, scores=scores, label_score=self.log_odds(log_probs))


def encode_requests(
    requests: Iterable[Request], encoder: AudioEncoder
) -> Iterator[tuple[list[Request], list[list[Tensor]]]]:
    """Requests in order, some at a time, with the encoder's output for each one's clips."""
    queue = prefetch(lambda request: (request, [encoder.fetch(clip) for clip in request.audio]), requests)
    for batch in batched(queue, _ENCODED_TOGETHER):
        with torch.no_grad():
            encoded = iter(encoder.encode([clip for _, fetched in batch for clip in fetched]))
        yield [request for request, _ in batch], [list(islice(encoded, len(fetched))) for _, fetched in batch]


class LabelDecoder(Decoder[TorchBackend]):
    def __init__(self, backend: TorchBackend, limits: Limits, recipe: Recipe, scorer: LabelScorer | Probe) -> None:
        super().__init__(backend, backend.model.processor, limits)
        self._scorer, self._labels, self._decode = scorer, Labels(scorer.labels, recipe.positive), recipe.decode

    @property
    def settings(self) -> dict[str, Any]:
        seconds = self._decode.window_seconds
        windows = {"windows": f"{self._decode.window_pooling} over {seconds:g} s"} if seconds else {}
        return super().settings | {"scored_labels": len(self._labels.names)} | windows

    def split(self, request: Request) -> list[Generation]:
        return list(chain.from_iterable(map(super().split, self._windows(request))))

    def generate(self, requests: Sequence[Request], drafts: Mapping[str, str] | None = None) -> Iterator[Prediction]:
        if reason := next(filter(None, map(self._scorer.why_unable, requests)), None):
            if self._decode.window_seconds:
                raise EartuneError(f"windows are pooled by their label scores, and there are none. {reason}")
            say(f"Labels are generated but not scored. {reason}")
            yield from super().generate(requests, drafts)
            return
        counts: dict[str, int] = {}

        def windows() -> Iterator[Request]:
            for request in requests:
                # Splitting refuses a clip that is too long, which an encoder would cut short.
                counts[request.id] = len(generations := self.split(request))
                yield from (generation.request for generation in generations)

        found: list[np.ndarray] = []
        for batch, clips in encode_requests(windows(), self.backend.encoder):
            self.on_progress(sum(count_samples(clip) for each in batch for clip in each.audio) / SAMPLE_RATE)
            unwritten, held = {}, dict[AudioRef, Tensor]()
            for request, encoded, (log_probs, text) in zip(batch, clips, self._scorer.score(batch, clips), strict=True):
                if counts[request.id] > 1:
                    found.append(log_probs)
                    if len(found) == counts[request.id]:
                        yield self._labels.prediction(request.id, self._pool(found))
                        found = []
                elif text is not None:
                    yield self._labels.prediction(request.id, log_probs, text)
                else:
                    unwritten[request] = self._labels.prediction(request.id, log_probs)
                    held.update(zip(request.audio, encoded, strict=True))
            with self.backend.encoder.holding(list(held), list(held.values())):
                yield from self._write(unwritten, drafts)

    def _write(self, scored: dict[Request, Prediction], drafts: Mapping[str, str] | None) -> Iterator[Prediction]:
        by_id = {prediction.id: prediction for prediction in scored.values()}
        for answer in super().generate(list(scored), drafts):
            yield replace(answer, scores=by_id[answer.id].scores, label_score=by_id[answer.id].label_score)

    def _windows(self, request: Request) -> list[Request]:
        """They overlap by half or more, and the last ends with the clip. A row of several clips is taken whole."""
        if not self._decode.window_seconds or len(request.audio) > 1:
            return [request]
        (clip,), size = request.audio, round(self._decode.window_seconds * SAMPLE_RATE)
        if (last := count_samples(clip) - size) <= 0:
            return [request]
        starts = np.linspace(0, last, -(-2 * last // size) + 1).round().astype(int).tolist()
        return [replace(request, audio=(cut(clip, start, start + size),)) for start in starts]

    def _pool(self, windows: list[np.ndarray]) -> np.ndarray:
        if self._decode.window_pooling == "max":
            return max(windows, key=lambda log_probs: self._labels.log_odds(log_probs) or 0)
        return np.mean(windows, axis=0)
