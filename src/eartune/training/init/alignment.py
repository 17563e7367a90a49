"""Teach a new connector to produce the LLM's own embeddings before the LLM is run at all.

A random connector spends its first epochs learning to listen, at the price of the LLM's forward and backward passes.
A CTC loss against the embedding table teaches the same at the price of the connector alone.
"""

from collections.abc import Sequence
from itertools import islice

import torch
from torch import Tensor
from torch.nn import functional as F

from eartune.core.parallel import prefetch
from eartune.core.progress import track
from eartune.models.audio_encoder import AudioEncoder, EncoderInput
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.resolved import Resolved
from eartune.training.augment import augment_features
from eartune.training.examples import Sample, TrainSet
from eartune.training.optimizer import learning_rate_scale
from eartune.training.schedule import Schedule

_LEARNING_RATE = 2e-3
# Every audio position has logits here, so steps stay small.
_MOST_TOKENS = 2048
# A restart does alignment again, so it stays short however large the training set is.
_MOST_STEPS = 5000
# How sharply nearness to an embedding turns into probability, and how hard an output is pulled onto the nearest.
_SHARPNESS, _PULL = 10.0, 1.0


def alignment_tokens(train_set: TrainSet, recipe: Resolved) -> float:
    """How many tokens of rows the alignment reads."""
    return min(recipe.connector.align_epochs * float(train_set.costs[:, 0].sum()), _MOST_STEPS * _step_tokens(recipe))


def _step_tokens(recipe: Resolved) -> int:
    return min(2 * recipe.train.tokens_per_step, _MOST_TOKENS)


def align_connector(model: SpeechLM, train_set: TrainSet, encoder: AudioEncoder, recipe: Resolved) -> None:
    schedule = Schedule(train_set, recipe.connector.align_epochs, _step_tokens(recipe), recipe.seed + 1)
    processor, device = model.processor, model.compute.device

    def words(target: str) -> list[int]:
        # With a space in front, a word is the same token wherever it stands.
        return processor.tokenize(processor.as_text(f" {target}")) if target else []

    vocabulary = sorted({token for example in train_set.examples for token in words(example.target)})
    classes = {token: index + 1 for index, token in enumerate(vocabulary)}
    with torch.no_grad():
        table = model.decoder.get_input_embeddings()
        # The blank is the average embedding, which means nothing to the LLM.
        blank = table(torch.arange(table.num_embeddings, device=device)).mean(0, keepdim=True, dtype=torch.float32)
        anchors = torch.cat([blank, table(torch.tensor(vocabulary, dtype=torch.long, device=device)).float()])

    def load(samples: list[Sample]) -> tuple[list[EncoderInput], list[int], list[list[int]]]:
        examples = [train_set.examples[sample.example] for sample in samples]
        fetched = [encoder.fetch(clip) for example in examples for clip in example.request.audio]
        lengths = [sum(map(processor.audio_tokens, example.clip_lengths)) for example in examples]
        return fetched, lengths, [[classes[token] for token in words(example.target)] for example in examples]

    parameters = list(model.parts()["connector"].parameters())
    optimizer = torch.optim.AdamW(parameters, weight_decay=recipe.train.weight_decay, fused=True)
    torch.manual_seed(recipe.seed)
    count = min(len(schedule), _MOST_STEPS)
    steps = track(prefetch(load, islice(schedule.steps_after(0), count), ahead=4), "Aligning the connector", count)
    for step, (fetched, lengths, targets) in enumerate(steps):
        with torch.no_grad():
            clips = [
                augment_features(clip, recipe.connector, int(torch.randint(1 << 62, ())))
                for clip in encoder.encode(fetched)
            ]
        with model.compute.autocast():
            outputs = model.connect(clips)
        _loss(outputs.float(), anchors, lengths, targets).backward()
        torch.nn.utils.clip_grad_norm_(parameters, recipe.train.max_grad_norm)
        optimizer.param_groups[0]["lr"] = _LEARNING_RATE * learning_rate_scale(step, count // 20, count)
        optimizer.step()
        optimizer.zero_grad()


def _loss(outputs: Tensor, anchors: Tensor, lengths: Sequence[int], targets: Sequence[list[int]]) -> Tensor:
    spread = (anchors - anchors[0]).square().sum(-1).mean().clamp(min=1e-12)
    log_probs = ((2 * outputs @ anchors.T - anchors.square().sum(-1)) * (_SHARPNESS / spread)).log_softmax(-1)
    padded = torch.nn.utils.rnn.pad_sequence(list(log_probs.split(list(lengths))))
    labels = torch.tensor([token for target in targets for token in target], dtype=torch.long)
    # On the CPU, because MPS has no CTC. A row with more tokens than audio positions teaches nothing here.
    on_device = padded if padded.is_cuda else padded.cpu()
    counts = tuple(lengths), tuple(map(len, targets))
    ctc = F.ctc_loss(on_device, labels, *counts, reduction="sum", zero_infinity=True).to(outputs.device)  # type: ignore[arg-type]
    pull = (outputs - log_probs.detach().exp() @ anchors).square().sum() / spread
    return (ctc + _PULL * pull) / len(outputs)
