"""The KL divergence from what the base predicted."""

import torch
from torch import Tensor

from eartune.training.batches import Batch
from eartune.training.objectives.objective import ChunkLoss, Loss

_LEAST = 1e-12


def divergence(batch: Batch) -> ChunkLoss:
    """Over the base's likeliest tokens, with all others as one more."""
    teacher = batch.teacher
    assert teacher

    def loss(logits: Tensor, chunk: slice, weight: float) -> Loss:
        tokens, base, base_rest = (each[chunk].to(logits.device) for each in teacher)
        odds = logits.softmax(-1)
        own = odds.gather(1, tokens)
        own_rest = odds.scatter_(1, tokens, 0).sum(-1, keepdim=True).clamp(min=_LEAST)
        target, student = torch.cat([base, base_rest], 1), torch.cat([own, own_rest], 1).clamp(min=_LEAST)
        values = torch.xlogy(target, target / student).sum(-1)
        return Loss(values, odds.mul_(weight * (1 - base_rest / own_rest)).scatter_(1, tokens, weight * (own - base)))

    return loss
