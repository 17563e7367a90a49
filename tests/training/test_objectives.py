"""Each loss gives its own gradient, which must be autograd's."""

import pytest
import torch
from torch.nn import functional as F

from eartune.training.batches import Batch, Teacher
from eartune.training.objectives.cross_entropy import cross_entropy
from eartune.training.objectives.divergence import divergence

POSITIONS, TOKENS, CHUNK = 9, 40, slice(1, None)


def batch_of(labels=None, teacher=None):
    return Batch(teacher, [], [], None, torch.arange(POSITIONS), labels, ())


def random_logits(seed, scale=2.0):
    return scale * torch.randn(POSITIONS, TOKENS, generator=torch.Generator().manual_seed(seed))


def teacher_of(logits, top):
    odds = logits.softmax(-1)
    likeliest = odds.topk(top)
    return Teacher(likeliest.indices, likeliest.values, odds.scatter(1, likeliest.indices, 0).sum(-1, keepdim=True))


def assert_is_autograds(loss, logits, expected):
    (0.3 * expected.sum()).backward()
    values, gradient = loss(logits.detach()[CHUNK].float(), CHUNK, 0.3)
    torch.testing.assert_close(values, expected.detach().float())
    torch.testing.assert_close(gradient, logits.grad[CHUNK].float())


def test_cross_entropy_has_autograds_values_and_gradient():
    logits, labels = random_logits(0).requires_grad_(), random_logits(1).argmax(-1)
    expected = F.cross_entropy(logits[CHUNK], labels[CHUNK], reduction="none")
    assert_is_autograds(cross_entropy(batch_of(labels)), logits, expected)


@pytest.mark.parametrize("top", [1, 8, TOKENS - 1])
def test_divergence_has_autograds_values_and_gradient(top):
    logits, teacher = random_logits(0).double().requires_grad_(), teacher_of(random_logits(1), top)
    own = logits.softmax(-1).gather(1, teacher.tokens)
    student = torch.cat([own, 1 - own.sum(-1, keepdim=True)], 1)
    base = torch.cat([teacher.probabilities, teacher.rest], 1).double()
    expected = F.kl_div(student.log(), base, reduction="none").sum(-1)[CHUNK]
    assert_is_autograds(divergence(batch_of(teacher=teacher)), logits, expected)


def test_divergence_is_at_most_the_whole_distributions_and_reaches_it_with_every_token():
    base, student = random_logits(1), random_logits(0)
    whole = F.kl_div(student.log_softmax(-1), base.softmax(-1), reduction="none").sum(-1)
    few, every = (
        divergence(batch_of(teacher=teacher_of(base, top)))(student.clone(), slice(None), 1).values
        for top in (4, TOKENS - 1)
    )
    assert (few > 0).all() and (few < whole).all()
    torch.testing.assert_close(every, whole)


@pytest.mark.parametrize(("base", "student"), [(200, 2), (2, 200), (200, 200)])
def test_a_model_that_is_certain_has_a_finite_divergence_and_a_bounded_gradient(base, student):
    loss = divergence(batch_of(teacher=teacher_of(random_logits(1, base), 8)))
    values, gradient = loss(random_logits(0, student), slice(None), 1)
    assert values.isfinite().all() and gradient.abs().max() <= 1 + 1e-5
