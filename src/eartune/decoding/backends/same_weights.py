"""Whether a server's replies came from this model's weights. Its name for the model proves nothing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from statistics import fmean

import numpy as np

from eartune.audio.decode import cut
from eartune.core.records import Request
from eartune.decoding.backends.builtin import TorchBackend
from eartune.decoding.backends.routes import Reply
from eartune.decoding.generation import Generation
from eartune.models.scoring import Question

PROBES = 8
_FRAGMENTS = 16
# In nats. Both lie between what rounding does to one model and what sets two models apart.
_MOST_MEAN_GAP, _MOST_MARGIN = 0.4, 0.5


def fragments(generations: Sequence[Generation]) -> Iterator[Request]:
    """Thirds of clips, for a server that gives text alone. Models that agree on clear speech differ on cut words."""
    count = -(-_FRAGMENTS // len(generations))
    for each in generations:
        size = -(-each.row.samples[0] // 3)
        for place in range(1, count + 1):
            start = (each.row.samples[0] - size) * place // (count + 1)
            yield replace(each.request, audio=(cut(each.request.audio[0], start, start + size),))


def why_other_weights(local: TorchBackend, replies: Mapping[Generation, Reply]) -> str | None:
    if any(reply.likeliest for reply in replies.values()):
        gap = mean_gap(local, replies)
        return None if gap <= _MOST_MEAN_GAP else f"its log-probabilities are off by {gap:.2f} on average"
    text = local.model.processor.text
    for generation in list(local.run(list(replies))):
        written, served = text(generation.tokens), text(replies[generation].tokens)
        if written != served and _margin(local, generation, replies[generation].tokens) > _MOST_MARGIN:
            return f"it wrote {served!r} where this model clearly prefers {written!r}"
    return None


def mean_gap(local: TorchBackend, replies: Mapping[Generation, Reply]) -> float:
    """Over the likeliest few tokens of each step. Two models that write the same text still differ on the others."""
    gaps: list[float] = []
    for generation, reply in replies.items():
        for step, served in zip(_log_probs(local, generation, reply.tokens), reply.likeliest, strict=False):
            gaps += [abs(step[token].item() - value) for token, value in served.items()]
    return fmean(gaps)


def _margin(local: TorchBackend, generation: Generation, served: list[int]) -> float:
    """How far the model prefers its own token where the texts first part. Rounding only ever decides near ties."""
    processor = local.model.processor
    # Whisper names the language first, unless it was told it.
    opening = list(takewhile(processor.tokenizer.added_tokens_decoder.__contains__, generation.tokens))
    # The server sent text, so both texts are compared as the tokenizer splits them.
    text = processor.tokenizer.decode(generation.tokens[len(opening) :], clean_up_tokenization_spaces=False)
    written = processor.tokenize(text) + ([processor.terminator] if generation.finish_reason == "stop" else [])
    # The last token of an answer that the cap cut off may be half of a longer one.
    for place, (ours, theirs) in enumerate(zip(written[: generation.cap - len(opening) - 1], served, strict=False)):
        if ours != theirs:
            step = _log_probs(local, generation, opening + written[: place + 1])[-1]
            return (step[ours] - step[theirs]).item()
    return 0.0


def _log_probs(local: TorchBackend, generation: Generation, tokens: list[int]) -> np.ndarray:
    """[tokens, vocabulary]: the model's own view of each step of this answer."""
    question = Question(generation.row, local.encoder.encode_clips(generation.request.audio), [tokens])
    (score,) = local.model.score([question], distributions=True)
    assert score.distributions is not None
    return score.distributions
