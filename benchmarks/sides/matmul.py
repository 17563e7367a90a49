"""The matrix products that a training step needs, and the rate at which this machine can do any."""

from collections.abc import Sequence

import torch
from torch import nn

from eartune.models.speech_lm import SpeechLM
from eartune.training.examples import Sample, TrainSet
from sides.stopwatch import Figures, Stopwatch
from sides.work import Work

_SIZES = {"cpu": (512, 1024, 2048), "gpu": (4096, 8192)}
_SECONDS_FOR_A_SIZE = 0.5


def useful_flops(model: SpeechLM, train_set: TrainSet, samples: Sequence[Sample]) -> float:
    """Forward and backward, with a frozen encoder's output given.

    It is the least that the gradient needs: no padding, no recomputation, no masked attention, the common opening once
    a step, and the last layer and the logits at supervised positions alone.
    """
    rows = [train_set.examples[sample.example].tokens(model, sample.speed) for sample in samples]
    prefix = train_set.prefix_length
    tokens = prefix + sum(len(row.inputs) - prefix for row in rows)
    labels = sum(len(row.target) for row in rows)
    audio = sum(model.processor.audio_tokens(count) for row in rows for count in row.samples)
    pairs = _causal_pairs(prefix) + sum(_causal_pairs(len(row.inputs)) - _causal_pairs(prefix) for row in rows)
    *layers, last = model.decoder.layers
    # Two products forward and four backward, for each pair of a query and a key.
    attention = sum(12 * layer.self_attn.q_proj.out_features * pairs for layer in layers)
    return (
        attention
        + tokens * sum(map(_flops_for_a_position, layers))
        + labels * (_flops_for_a_position(last) + _flops_for_a_position(model.llm.get_output_embeddings()))
        + audio * _flops_for_a_position(model.parts()["connector"])
    )


def fastest_product(work: Work) -> Figures:
    """The best rate over square matrices of several sizes, in the precision that eartune trains in."""
    compute, rates = work.compute, []
    stopwatch, repeats = Stopwatch(compute.device), 1 if work.device == "cpu" else 20
    with stopwatch.running():
        for size in _SIZES["cpu" if work.device == "cpu" else "gpu"]:
            left, right, out = torch.randn(3, size, size, dtype=compute.dtype, device=compute.device)
            until = stopwatch.now() + _SECONDS_FOR_A_SIZE
            while (started := stopwatch.now()) < until:
                for _ in range(repeats):
                    torch.mm(left, right, out=out)
                rates.append(repeats * 2 * size**3 / (stopwatch.now() - started))
    return stopwatch.figures(gigaflops=max(rates) / 1e9)


def _causal_pairs(length: int) -> int:
    return length * (length + 1) // 2


def _flops_for_a_position(part: nn.Module) -> int:
    """A product for the output and one for the input's gradient, and a third if the weight trains."""
    weights = [module.weight for module in part.modules() if isinstance(module, nn.Linear)]
    return sum(2 * (2 + weight.requires_grad) * weight.numel() for weight in weights)
