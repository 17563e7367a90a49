"""What an objective is. It says what the loss is, and `training/backward.py` differentiates the model."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor


class Loss(NamedTuple):
    """Each position's loss, and the gradient of their weighted sum with respect to the logits."""

    values: Tensor
    gradient: Tensor


# Takes the logits of a slice of a batch's supervised positions, that slice, and the weight of each position.
ChunkLoss = Callable[[Tensor, slice, float], Loss]
