"""A batch's forward and backward passes, without ever holding the logits of a whole pack."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from eartune.models.adapt.parts import trainable
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.resolved import Resolved
from eartune.training.augment import augment_features
from eartune.training.batches import Batch
from eartune.training.cuda_graph import GraphedDecoder
from eartune.training.objectives.cross_entropy import cross_entropy
from eartune.training.objectives.divergence import divergence

_POSITIONS_IN_CHUNK = {"cpu": 128, "mps": 256, "cuda": 1024}


def accumulate(
    model: SpeechLM,
    batch: Batch,
    encoder: AudioEncoder,
    recipe: Resolved,
    weight: float,
    graph: GraphedDecoder | None = None,
) -> Tensor:
    """Add the gradient of the weighted sum of a batch's token losses, and return those losses."""
    loss_of = (divergence if batch.teacher else cross_entropy)(batch)
    enter_training(model)
    encoded = zip(encoder.encode(batch.fetched), batch.seeds, strict=True)
    clips = [augment_features(clip, recipe.connector, seed) for clip, seed in encoded]
    states, head = supervised_states(model, batch, clips, graph)
    # Each chunk's logits are differentiated and freed at once. The rest of the model follows in one pass.
    leaf = states.detach().requires_grad_()
    size, losses = _POSITIONS_IN_CHUNK.get(leaf.device.type, 256), []
    for chunk in (slice(start, start + size) for start in range(0, len(leaf), size)):
        with model.compute.autocast():
            logits = head(leaf[chunk])
        values, gradient = loss_of(logits.detach(), chunk, weight)
        logits.backward(gradient)
        losses.append(values)
        del logits, gradient
    states.backward(leaf.grad)
    return torch.cat(losses)


def supervised_states(
    model: SpeechLM, batch: Batch, clips: Sequence[Tensor], graph: GraphedDecoder | None = None
) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
    """What the model computes at the supervised positions, and the function that turns it into logits."""
    with model.compute.autocast():
        if batch.pack is None:
            return model.native_logits(batch.rows, clips).flatten(0, 1)[batch.supervised], Tensor.float
        # A replay writes its gradients over the last one's, so only the labelled pack may use it.
        if graph and not batch.teacher and len(batch.pack.ids) <= graph.tokens:
            hidden = graph.forward_packed(batch.pack, clips)
        else:
            hidden = model.forward_packed(batch.pack.rounded_up(), clips, batch.pack.layout)
        return hidden.index_select(0, batch.supervised), model.logits


def enter_training(model: SpeechLM) -> None:
    """Training mode, except where it would change what a frozen part computes or stores."""
    if model.training:
        return
    model.train()
    if not trainable(model.parts()["encoder"]):
        model.parts()["encoder"].eval()
    for module in model.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.eval()
