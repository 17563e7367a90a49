"""Start a new connector as a linear classifier, when there are few rows and few different answers.

From random weights, a connector needs hundreds of steps through the LLM, and on little data it still ends behind a
logistic regression on the pooled frames. So that regression is fitted first and written into its weights. Each audio
token then leans towards the embedding of the answer that it suggests, and the LLM has only to learn to take the vote.
"""

import torch
from torch import Tensor

from eartune.core.parallel import prefetch
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.layers.connectors import Stack
from eartune.models.speech_lm import SpeechLM
from eartune.training.examples import TrainSet
from eartune.training.logistic import fit_logistic

_PENALTY = 0.03
# Large against what the optimizer's steps add, so that training refines the classifier and does not wash it out.
_VALUE, _GATE = 50.0, 10.0
# A token's lean, as a multiple of the distance to its answer's embedding. Noise takes much of it from their mean.
_LEAN = 2.0


@torch.no_grad()
def linear_init(model: SpeechLM, train_set: TrainSet, encoder: AudioEncoder) -> None:
    connector = model.parts()["connector"]
    assert isinstance(connector, Stack)
    answers = sorted({example.target for example in train_set.examples})
    classes = torch.tensor([answers.index(example.target) for example in train_set.examples])
    pooled, moments = _pool_frames(connector, train_set, encoder)
    (fit,) = fit_logistic(pooled, classes, len(answers), [_PENALTY])

    # The layer has no bias, but the frames have a large mean, along which every token measures nearly the same.
    ridge = 0.01 * moments.diagonal().mean() * torch.eye(len(moments))
    one = torch.linalg.solve(moments + ridge, pooled.mean(0))
    logits = fit.weight + one[:, None] * fit.bias
    logits = logits - logits.mean(1, keepdim=True)
    logits = logits / (logits.T @ moments @ logits).trace().sqrt().clamp(min=1e-12)

    # The first hidden unit is constant, and each of the next is an answer's logit. Their gates stand wide open.
    units, stacked = len(answers) + 1, connector.linear_1.in_features // len(one)
    values, gates = connector.linear_1.weight.chunk(2)
    values[:units] = _VALUE * torch.cat([one[None], logits.T]).repeat(1, stacked) / stacked
    gates[:units] = _GATE * one.repeat(stacked) / stacked
    embeddings = torch.stack([_embedding(model, answer) for answer in answers])
    centre = embeddings.mean(0, keepdim=True)
    # After its norm, the hidden layer's length is shared about equally by the constant and the logits.
    length = connector.ln_mid.weight.norm() / 2**0.5
    connector.linear_2.weight[:, :units] = torch.cat([centre, _LEAN * (embeddings - centre)]).T / length


def _pool_frames(connector: Stack, train_set: TrainSet, encoder: AudioEncoder) -> tuple[Tensor, Tensor]:
    """Each example's mean frame as the first layer sees it, and the second moments of the tokens' mean frames."""
    pooled, moments = [], torch.zeros((), dtype=torch.float64)
    for fetched in prefetch(
        lambda example: [encoder.fetch(clip) for clip in example.request.audio], train_set.examples
    ):
        frames = torch.cat(encoder.encode(fetched)).float()
        normed = connector.ln_pre(frames.reshape(-1, connector.linear_1.in_features))
        tokens = normed.unflatten(1, (-1, frames.shape[1])).mean(1).cpu().double()
        pooled.append(tokens.mean(0))
        moments = moments + tokens.T @ tokens / len(tokens)
    return torch.stack(pooled), moments / len(pooled)


def _embedding(model: SpeechLM, answer: str) -> Tensor:
    """Earlier tokens weigh more, so that "12" and "21" differ."""
    processor = model.processor
    tokens = processor.tokenize(processor.as_text(f" {answer}"))
    embeddings = model.decoder.get_input_embeddings()(torch.tensor(tokens, device=model.compute.device)).float()
    weights = torch.arange(len(tokens), 0, -1, device=embeddings.device).float()
    return weights @ embeddings / weights.sum()
