"""AdamW with a learning rate for each part."""

import torch

from eartune.models.adapt.parts import trainable
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.resolved import Resolved


def make_optimizer(model: SpeechLM, recipe: Resolved) -> torch.optim.Optimizer:
    groups = []
    for name, part in model.parts().items():
        parameters = trainable(part).values()
        # Decay would pull gains and biases away from what the base model learnt.
        for is_matrix, decay in ((True, recipe.train.weight_decay), (False, 0.0)):
            if chosen := [parameter for parameter in parameters if (parameter.ndim > 1) == is_matrix]:
                groups.append({"params": chosen, "peak_lr": getattr(recipe, name).lr, "weight_decay": decay})
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)


def learning_rate_scale(done: int, warmup_steps: int, steps: int) -> float:
    """A linear rise to 1, then a linear fall that would reach 0 one step after the last."""
    return min((done + 1) / (warmup_steps + 1), (steps - done) / max(1, steps - warmup_steps))
