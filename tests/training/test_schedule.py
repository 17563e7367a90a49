import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from eartune.core.records import Request
from eartune.models.layers.attention import Segments
from eartune.recipe.schema import Augment
from eartune.training.augment import augment
from eartune.training.examples import TrainExample, TrainSet
from eartune.training.schedule import Sample, Schedule, fill, into_packs

COSTS = st.lists(st.integers(1, 300), max_size=200)


@given(COSTS, st.integers(1, 600))
def test_every_row_is_packed_once_and_within_budget(costs, budget):
    groups = list(fill(costs, budget))
    assert sorted(position for group in groups for position in group) == list(range(len(costs)))
    assert all(len(group) == 1 or sum(costs[position] for position in group) <= budget for group in groups)


@given(COSTS, st.integers(1, 600))
def test_padded_batches_count_their_padding(costs, budget):
    draws = [Sample(index, 1.0, cost, 0) for index, cost in enumerate(costs)]
    batches = into_packs(draws, budget, padded=True)
    assert sorted(draw for batch in batches for draw in batch) == draws
    assert all(len(batch) == 1 or len(batch) * max(draw.cost for draw in batch) <= budget for batch in batches)


def test_packs_fill_their_budget():
    costs = np.random.default_rng(0).integers(12, 60, 2000).tolist()
    assert sum(costs) / (250 * len(list(fill(costs, 250)))) >= 0.98


@given(st.lists(st.integers(1, 90), min_size=1, max_size=12), st.booleans(), st.sampled_from([None, 5]))
def test_segment_attention_equals_each_segment_alone(lengths, causal, window):
    torch.manual_seed(0)
    window = window if causal else None
    query, key, value = (torch.randn(sum(lengths), heads, 8) for heads in (4, 2, 2))
    keys = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    found = Segments(lengths, keys, causal, query.device).attend(None, query, key, value, None, window)
    for own in keys:
        behind = torch.tensor(own[:, None] - own)
        visible = (behind >= 0) & (behind < (window or 1000)) if causal else torch.ones_like(behind).bool()
        scores = torch.einsum("qhd,khd->hqk", query[own], key[own].repeat_interleave(2, 1)) / 8**0.5
        weights = scores.masked_fill(~visible, -torch.inf).softmax(-1)
        expected = torch.einsum("hqk,khd->qhd", weights, value[own].repeat_interleave(2, 1))
        torch.testing.assert_close(found[own], expected, rtol=1e-4, atol=1e-5)


def test_steps_are_counted_exactly_shuffled_blended_and_resumable(build):
    model, _ = build()
    lessons = [TrainExample(Request(str(i), (), "Say."), "one", (8000 + 400 * i,), "") for i in range(100)]
    corpus = TrainSet(model, lessons, [80, 20], [0.5, 0.5], vary_speed=True)
    schedule = Schedule(corpus, epochs=3, tokens_per_step=150, seed=1)
    steps = list(schedule.steps_after(0))
    draws = [draw for step in steps for draw in step]
    assert len(steps) == len(schedule)
    assert list(schedule.steps_after(len(steps) // 2)) == steps[len(steps) // 2 :]
    assert sum(draw.lesson >= 80 for draw in draws) == 150
    assert abs(np.corrcoef(np.arange(100), [draw.lesson for draw in draws[:100]])[0, 1]) < 0.3
    assert {draw.speed for draw in draws} == {0.9, 1.0, 1.1}
    for draw in draws:
        assert len(lessons[draw.lesson].tokens(model, draw.speed).inputs) == draw.cost + corpus.prefix_length


@given(st.integers(1, 20_000), st.sampled_from([0.9, 1.0, 1.1]), st.integers(0, 99))
def test_augmented_audio_is_seeded_and_has_the_planned_length(length, speed, seed):
    samples, settings = (
        np.random.default_rng(0).normal(size=length).astype(np.float32),
        Augment(noise=True, specaugment=True),
    )
    first, second = (augment(samples, speed, settings, np.random.default_rng(seed)) for _ in range(2))
    assert len(first) == round(length / speed)
    assert torch.equal(first, second) and first.isfinite().all()
