"""The negative log-likelihood of the labels."""

import torch
from torch import Tensor

from eartune.training.batches import Batch
from eartune.training.objectives.objective import ChunkLoss, Loss


def cross_entropy(batch: Batch) -> ChunkLoss:
    def loss(logits: Tensor, chunk: slice, weight: float) -> Loss:
        # Autograd would make three tensors of the logits' size. This makes one, which becomes the gradient.
        odds = logits - logits.amax(-1, keepdim=True)
        right = torch.arange(len(odds), device=odds.device), batch.labels[chunk]
        margins, totals = odds[right], odds.exp_().sum(-1)
        odds.mul_(weight / totals[:, None])[right] -= weight
        return Loss(totals.log() - margins, odds)

    return loss
