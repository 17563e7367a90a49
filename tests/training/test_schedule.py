import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from eartune.core.records import Request
from eartune.training.examples import Sample, TrainExample, TrainSet
from eartune.training.schedule import Schedule, balance, fill, into_packs

COSTS = st.lists(st.integers(1, 300), max_size=200)


@given(COSTS, st.integers(1, 600))
def test_every_row_is_packed_once_and_within_budget(costs, budget):
    groups = list(fill(costs, budget))
    assert sorted(position for group in groups for position in group) == list(range(len(costs)))
    assert all(len(group) == 1 or sum(costs[position] for position in group) <= budget for group in groups)


@given(COSTS, st.integers(1, 600))
def test_padded_batches_count_their_padding(costs, budget):
    samples = [Sample(index, 1.0, cost, 0) for index, cost in enumerate(costs)]
    batches = into_packs(samples, budget, padded=True)
    assert sorted(sample for batch in batches for sample in batch) == samples
    assert all(len(batch) == 1 or len(batch) * max(sample.cost for sample in batch) <= budget for batch in batches)


def test_packs_fill_their_budget():
    costs = np.random.default_rng(0).integers(12, 60, 2000).tolist()
    assert sum(costs) / (250 * len(list(fill(costs, 250)))) >= 0.98


def test_steps_are_counted_exactly_shuffled_blended_and_resumable(build):
    model, _ = build()
    examples = [TrainExample(Request(str(i), (), "Say."), "one", (8000 + 400 * i,), "") for i in range(100)]
    train_set = TrainSet(model, examples, [80, 20], [0.5, 0.5], vary_speed=True)
    schedule = Schedule(train_set, epochs=3, tokens_per_step=150, seed=1)
    steps = list(schedule.steps_after(0))
    samples = [sample for step in steps for sample in step]
    assert len(steps) == len(schedule)
    assert list(schedule.steps_after(len(steps) // 2)) == steps[len(steps) // 2 :]
    assert sum(sample.example >= 80 for sample in samples) == 150
    assert abs(np.corrcoef(np.arange(100), [sample.example for sample in samples[:100]])[0, 1]) < 0.3
    assert {sample.speed for sample in samples} == {0.9, 1.0, 1.1}
    for sample in samples:
        assert len(examples[sample.example].tokens(model, sample.speed).inputs) == sample.cost + train_set.prefix_length


@given(st.lists(st.integers(1, 500), max_size=60), st.integers(1, 8))
def test_ranks_share_a_step_within_one_row_of_each_other(costs, ranks):
    samples = [Sample(index, 1.0, cost, 0) for index, cost in enumerate(costs)]
    shares = balance(samples, ranks)
    loads = [sum(sample.cost for sample in share) for share in shares]
    assert sorted(sample for share in shares for sample in share) == samples
    assert max(loads) - min(loads) <= max(costs, default=0)
