"""The unit of decoding, and how a request is split into such units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from eartune.audio.decode import count_samples
from eartune.audio.phrases import Phrase, cut_for_transcript
from eartune.core.errors import EartuneError
from eartune.core.fingerprint import file_fingerprint
from eartune.core.records import SAMPLE_RATE, AudioRef, FinishReason, Request
from eartune.models.processor import Processor
from eartune.models.token_row import TokenRow

# Every answer may have this many tokens, on top of those allowed for each second of audio.
SPARE_TOKENS = 32


@dataclass(frozen=True)
class Limits:
    """`split_seconds` is the longest piece to transcribe at once; None takes every clip whole."""

    tokens_per_second: float
    split_seconds: float | None


@dataclass(eq=False)
class Generation:
    """One answer to write: for a whole request, or for one piece of its audio, which is then `request.audio`."""

    request: Request
    row: TokenRow
    cap: int
    stop_ids: frozenset[int]
    # The seconds of its clip in which the piece's sound lies.
    start: float = 0.0
    end: float = 0.0
    tokens: list[int] = field(default_factory=list)
    finish_reason: FinishReason | None = None
    # An earlier answer's tokens, from `drafts.as_characters`.
    draft: str = ""
    # Any thread may set it. The back end then drops the generation unfinished, and frees its slot.
    cancelled: bool = False

    def append(self, token: int) -> None:
        if token in self.stop_ids:
            self.finish_reason = "stop"
            return
        self.tokens.append(token)
        if len(self.tokens) >= self.cap:
            self.finish_reason = "length"

    def extend(self, tokens: Sequence[int]) -> None:
        """What follows the answer's end is padding."""
        for token in tokens:
            if not self.finish_reason:
                self.append(token)


def split_request(request: Request, processor: Processor, limits: Limits) -> list[Generation]:
    """A timed request is cut into phrases, and has none if its audio is silent."""
    pieces: list[tuple[tuple[AudioRef, ...], float, float]]
    if limits.split_seconds and (len(request.audio) == 1 or not processor.takes_several_clips):
        phrases = [phrase for clip in request.audio for phrase in _phrases(clip, limits.split_seconds, request.timed)]
        pieces = [((phrase.audio,), phrase.start, phrase.end) for phrase in phrases]
    else:
        pieces = [(request.audio, 0.0, sum(map(count_samples, request.audio)) / SAMPLE_RATE)]
    generations = []
    for audio, start, end in pieces:
        row = processor.row(request, [count_samples(clip) for clip in audio])
        if problem := processor.why_unfit(row):
            raise EartuneError(f"row {request.id}: {problem}", audio[0].path)
        cap = cap_for(row, processor, limits.tokens_per_second)
        generations.append(Generation(replace(request, audio=audio), row, cap, processor.stop_ids, start, end))
    return generations


def cap_for(row: TokenRow, processor: Processor, tokens_per_second: float) -> int:
    cap = SPARE_TOKENS + math.ceil(tokens_per_second * sum(row.samples) / SAMPLE_RATE)
    return min(cap, processor.max_positions - len(row.prompt))


def needed_rate(tokens: np.ndarray, seconds: np.ndarray) -> float:
    """Tokens a second, well above what answers of these lengths need, so that only a loop reaches the cap."""
    return math.ceil(1.5 * max(np.percentile(tokens / seconds, 95), np.max((tokens - SPARE_TOKENS) / seconds)))


def _phrases(clip: AudioRef, seconds: float, timed: bool) -> list[Phrase]:
    if not timed and (length := count_samples(clip)) <= seconds * SAMPLE_RATE:
        return [Phrase(clip, 0.0, length / SAMPLE_RATE)]
    return _cut_once(clip, seconds, timed, file_fingerprint(clip.path))


@lru_cache(maxsize=1 << 14)
def _cut_once(clip: AudioRef, seconds: float, timed: bool, _content: str) -> list[Phrase]:
    """Finding pauses decodes the whole clip, and a run asks for the same pieces for each of its candidates."""
    return cut_for_transcript(clip, seconds, timed)
