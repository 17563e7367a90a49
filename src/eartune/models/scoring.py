"""Teacher-forced scoring: how likely the model finds given answers. `SpeechLM.score` is the way in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from eartune.models.layers.attention import Segments
from eartune.models.pack import Pack, build_pack
from eartune.models.token_row import TokenRow

if TYPE_CHECKING:
    from eartune.models.speech_lm import SpeechLM

_POSITIONS_IN_CHUNK = 256
# A model's own forward returns the logits of every position, prompts included.
_PADDED_TOKENS = 1024


class TargetScore(NamedTuple):
    """For each token of an answer: its log-probability, and whether greedy decoding would choose it there.

    `distributions` is [tokens, vocabulary], if it was asked for.
    """

    log_probs: np.ndarray
    is_greedy: np.ndarray
    distributions: np.ndarray | None = None


@dataclass(frozen=True)
class Question:
    """A prompt with the encoder's output for its clips, and the answers to score after it."""

    row: TokenRow
    clips: Sequence[Tensor]
    targets: Sequence[list[int]]

    @property
    def joined(self) -> TokenRow:
        """The prompt, and then every answer's input tokens end to end."""
        inputs = [token for target in self.targets for token in target[:-1]]
        return replace(self.row, target=inputs + self.targets[0][-1:])


class _Chunk(NamedTuple):
    """Logits at some positions. Each of `tokens` is predicted by the row of them that `rows` names."""

    logits: Tensor
    positions: Tensor
    rows: Tensor
    tokens: Tensor


@torch.inference_mode()
def score_questions(
    model: "SpeechLM", questions: Sequence[Question], native: bool, distributions: bool
) -> Iterator[TargetScore]:
    forward = _padded_chunks if native or model.unpackable else _packed_chunks
    for group in _groups(model, questions):
        with model.compute.autocast():
            chunks = [_reduce(model, chunk, distributions) for chunk in forward(model, group)]
        ends = np.cumsum([len(target) for question in group for target in question.targets])[:-1]
        columns = (np.split(torch.cat(parts).cpu().numpy(), ends) for parts in zip(*chunks, strict=True))
        yield from map(TargetScore, *columns)


def _groups(model: "SpeechLM", questions: Sequence[Question]) -> Iterator[Sequence[Question]]:
    budget = 1024 if model.compute.device.type == "cpu" else 16384
    start = tokens = 0
    for end, question in enumerate(questions, 1):
        tokens += model.processor.cost(question.joined) + model.extra_positions // 8
        if tokens >= budget or end == len(questions):
            yield questions[start:end]
            start, tokens = end, 0


def _packed_chunks(model: "SpeechLM", questions: Sequence[Question]) -> Iterator[_Chunk]:
    placed = partial(torch.as_tensor, device=model.compute.device)
    pack, before = _branch(model, questions)
    hidden = model.forward_packed(pack, [clip for question in questions for clip in question.clips], pack.layout)
    tokens = np.array([token for question in questions for target in question.targets for token in target])
    for start in range(0, len(tokens), _POSITIONS_IN_CHUNK):
        chunk = slice(start, start + _POSITIONS_IN_CHUNK)
        # The first tokens of a question's answers are all predicted from one place.
        places, rows = map(placed, np.unique(before[chunk], return_inverse=True))
        yield _Chunk(model.logits(hidden[places]), pack.positions[places], rows, placed(tokens[chunk]))


def _padded_chunks(model: "SpeechLM", questions: Sequence[Question]) -> Iterator[_Chunk]:
    """A recurrent layer's state cannot branch, so each answer reads the prompt again. The audio is encoded once."""
    placed = partial(torch.as_tensor, device=model.compute.device)
    for question in questions:
        rows = (replace(question.row, target=target) for target in question.targets)
        for batch in batched(rows, max(1, _PADDED_TOKENS // len(question.row.prompt))):
            for row, logits in zip(batch, model.native_logits(batch, list(question.clips) * len(batch)), strict=True):
                positions = placed(np.arange(len(row.prompt) - 1, len(row.inputs)))
                yield _Chunk(logits[positions].float(), positions, positions - positions[0], placed(row.target))


def _reduce(model: "SpeechLM", chunk: _Chunk, distributions: bool) -> list[Tensor]:
    logits, positions, rows, tokens = chunk
    chosen = model.mask_logits(logits, positions).argmax(-1)
    columns = [logits[rows, tokens] - logits.logsumexp(-1)[rows], chosen[rows] == tokens]
    return [*columns, logits.log_softmax(-1)[rows]] if distributions else columns


def _branch(model: "SpeechLM", questions: Sequence[Question]) -> tuple[Pack, np.ndarray]:
    """A pack in which each answer continues its row's prompt and sees no other answer.

    Also returns, for each token of each answer, the place in the pack that predicts it.
    """
    device = model.compute.device
    pack = build_pack([question.joined for question in questions], model.shares_prefix, device)
    shared = len(pack.ids) - sum(pack.lengths)
    runs, before = [(shared, np.arange(shared))], []
    for question, place in zip(questions, pack.places, strict=True):
        lengths = [len(question.row.prompt), *(len(target) - 1 for target in question.targets)]
        prompt, *branches = np.split(place, np.cumsum(lengths)[:-1])
        runs += [(len(prompt) - shared, prompt), *((len(own), np.concatenate([prompt, own])) for own in branches)]
        before += [np.concatenate([prompt[-1:], own]) for own in branches]
    queries, keys = zip(*(run for run in runs if run[0]), strict=True)
    positions = np.concatenate(
        [np.arange(len(own) - count, len(own)) for count, own in zip(queries, keys, strict=True)]
    )
    layout = Segments(queries, keys, causal=True, device=device)
    return replace(pack, positions=torch.as_tensor(positions, device=device), layout=layout), np.concatenate(before)
