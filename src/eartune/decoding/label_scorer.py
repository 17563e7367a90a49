"""The exact log-probability of each label, terminator included, from one reading of the audio and the prompt."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from torch import Tensor

from eartune.audio.decode import count_samples
from eartune.core.errors import EartuneError
from eartune.core.records import Request
from eartune.models.scoring import Question
from eartune.models.speech_lm import SpeechLM


class Scored(NamedTuple):
    """`text` is the answer, or None if it is no label and so has yet to be generated."""

    log_probs: np.ndarray
    text: str | None


class LabelScorer:
    """The pass that scores a label also shows whether greedy decoding would write it, so most rows need no decoding."""

    def __init__(self, model: SpeechLM, labels: Sequence[str]) -> None:
        self._model, self.labels = model, labels
        self._tokenized = lru_cache(maxsize=64)(
            lambda asking: [model.processor.target_ids(asking, label) for label in labels]
        )

    def why_unable(self, request: Request) -> str | None:
        try:
            self._targets(request)
        except EartuneError as error:
            return error.message
        return None

    def score(self, requests: Sequence[Request], clips: Sequence[Sequence[Tensor]]) -> list[Scored]:
        """`clips` holds the encoder's output for each request."""
        questions = list(map(self._question, requests, clips))
        scores, scored = iter(self._model.score(questions)), []
        for question in questions:
            own = list(islice(scores, len(self.labels)))
            written = (target for target, each in zip(question.targets, own, strict=True) if each.is_greedy.all())
            text = next((self._model.processor.text(target[:-1]) for target in written), None)
            scored.append(Scored(np.array([each.log_probs.sum(dtype=float) for each in own]), text))
        return scored

    def _targets(self, request: Request) -> list[list[int]]:
        return self._tokenized(replace(request, id="", audio=()))

    def _question(self, request: Request, clips: Sequence[Tensor]) -> Question:
        processor, targets = self._model.processor, self._targets(request)
        row = processor.row(request, [count_samples(clip) for clip in request.audio])
        if problem := processor.why_unfit(replace(row, target=max(targets, key=len))):
            raise EartuneError(f"row {request.id}: {problem}", request.audio[0].path)
        return Question(row, clips, targets)
