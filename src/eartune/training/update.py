"""One update of the weights from one step's rows, whichever ranks compute them."""

from collections.abc import Sequence

import torch
from torch import nn

from eartune.models.audio_encoder import AudioEncoder
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.resolved import Resolved
from eartune.training.backward import accumulate
from eartune.training.batches import Batch
from eartune.training.checkpoints import Checkpoints, Moments, Position
from eartune.training.cuda_graph import GraphedDecoder
from eartune.training.distributed.ranks import Ranks
from eartune.training.distributed.shards import Shards
from eartune.training.null_space import Held, NullSpace
from eartune.training.optimizer import make_optimizer


class Updater:
    def __init__(
        self, model: SpeechLM, recipe: Resolved, ranks: Ranks, moments: Moments, held: dict[str, Held]
    ) -> None:
        self._model, self._recipe, self._ranks = model, recipe, ranks
        self._null_space = NullSpace(model, held)
        self.shards, self._optimizer = Shards(model, ranks), make_optimizer(model, recipe)
        self._parameters = [parameter for group in self._optimizer.param_groups for parameter in group["params"]]
        self._divided = [parameter for parameter in self._parameters if parameter in self.shards]
        self._copied = [parameter for parameter in self._parameters if parameter not in self.shards]
        own = {
            index: {name: self.shards.divide(self._parameters[index], whole) for name, whole in state.items()}
            for index, state in moments.items()
        }
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": own})

    def save(self, checkpoints: Checkpoints, position: Position) -> None:
        """Every rank must call it. The main process writes the optimizer's state, whole."""
        moments: Moments = {}
        # Sorted, since the ranks must ask for the same tensor at the same time, and each loaded its own order.
        for index, state in sorted(self._optimizer.state_dict()["state"].items()):
            # One at a time and off the device, since all of them together need not fit there.
            whole = {name: self.shards.gather(self._parameters[index], state[name]) for name in sorted(state)}
            if self._ranks.is_main:
                moments[index] = {name: each.cpu() for name, each in whole.items()}
        if self._ranks.is_main:
            checkpoints.save_state(moments, position)

    def differentiate(
        self,
        batches: Sequence[tuple[Batch, float]],
        encoder: AudioEncoder,
        graph: GraphedDecoder | None,
    ) -> tuple[list[torch.Tensor], float]:
        """Each batch's token losses, and the norm of the whole step's gradient, which is then clipped."""
        with self.shards.stepping():
            losses = [accumulate(self._model, batch, encoder, self._recipe, share, graph) for batch, share in batches]
        self._ranks.sum_gradients(self._copied)
        norm = _gradient_norm(self._copied)
        if self._divided:
            norms = [float(norm), *self._ranks.all_gather(float(_gradient_norm(self._divided)))]
            norm = torch.tensor(norms).norm()
        nn.utils.clip_grads_with_norm_(self._parameters, self._recipe.train.max_grad_norm, norm)
        return losses, float(norm)

    def apply(self, learning_rate_scale: float, finite: bool) -> None:
        """A gradient that is not `finite` is only cleared."""
        if finite:
            for group in self._optimizer.param_groups:
                group["lr"] = group["peak_lr"] * learning_rate_scale
            self._null_space.project_gradients()
            self._optimizer.step()
            self._null_space.restore()
        self._optimizer.zero_grad()


def _gradient_norm(parameters: Sequence[nn.Parameter]) -> torch.Tensor:
    return nn.utils.get_total_norm([parameter.grad for parameter in parameters if parameter.grad is not None])
