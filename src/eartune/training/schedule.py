"""Which rows go into which step and pack. It works on counts alone, so every batch is known before training."""

import heapq
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from eartune.data.blend import blend_indices, seeded
from eartune.training.examples import Sample, TrainSet
from eartune.training.windows import WindowPlanner

# How far ahead a row may be taken from to fill a gap. Short, so that the order stays a shuffle.
_LOOKAHEAD = 64


def fill(costs: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Group positions, nearly in order, so that costs sum to just under the budget. A row above it goes alone."""
    positions = iter(range(len(costs)))
    window = deque(islice(positions, _LOOKAHEAD))
    cheapest = min(costs, default=0)
    while window:
        group: list[int] = []
        room = budget
        while window:
            if not group or costs[window[0]] + cheapest <= room:
                chosen = window[0]
            elif fitting := [position for position in window if costs[position] <= room]:
                chosen = max(fitting, key=costs.__getitem__)
            else:
                break
            window.remove(chosen)
            window.extend(islice(positions, 1))
            group.append(chosen)
            room -= costs[chosen]
        yield group


def balance(samples: Sequence[Sample], ranks: int) -> list[list[Sample]]:
    """Divide a step's rows so that each rank has nearly the same number of tokens. Each share keeps their order."""
    loads, owners = [(0, rank) for rank in range(ranks)], {}
    for position in sorted(range(len(samples)), key=lambda position: -samples[position].cost):
        load, owners[position] = loads[0]
        heapq.heapreplace(loads, (load + samples[position].cost, owners[position]))
    shares: list[list[Sample]] = [[] for _ in range(ranks)]
    for position, sample in enumerate(samples):
        shares[owners[position]].append(sample)
    return shares


def into_packs(samples: Sequence[Sample], budget: int, padded: bool) -> list[list[Sample]]:
    """Split a step so that each part fits in memory. Padded batches take rows of like length and count the padding."""
    if not padded:
        return [
            [samples[position] for position in group] for group in fill([sample.cost for sample in samples], budget)
        ]
    batches: list[list[Sample]] = []
    for sample in sorted(samples, key=lambda sample: -sample.cost):
        longest = batches[-1][0].cost if batches else 0
        if batches and (len(batches[-1]) + 1) * longest <= budget and 2 * sample.cost > longest:
            batches[-1].append(sample)
        else:
            batches.append([sample])
    return batches


class Schedule:
    def __init__(
        self, train_set: TrainSet, epochs: int, tokens_per_step: int, seed: int, windows: WindowPlanner | None = None
    ) -> None:
        self._windows = windows
        self._train_set, self._budget, self._seed = train_set, tokens_per_step - train_set.prefix_length, seed
        self._steps_in_epoch: list[int] = []
        self.tokens, self.audio_seconds = 0, 0.0
        for epoch in range(epochs):
            steps = self.epoch(epoch)
            self._steps_in_epoch.append(len(steps))
            self.tokens += sum(sample.cost for step in steps for sample in step) + len(steps) * train_set.prefix_length
            rows = (row for step in steps for sample in step for row in sample.rows)
            self.audio_seconds += float(sum(train_set.seconds[row.example] / row.speed for row in rows))

    def __len__(self) -> int:
        return sum(self._steps_in_epoch)

    def epoch(self, epoch: int) -> list[list[Sample]]:
        train_set = self._train_set
        order = blend_indices(train_set.sizes, train_set.weights, self._seed, epoch)
        variants = seeded(self._seed, 2, epoch).integers(len(train_set.speeds), size=len(order))
        variants = np.where(train_set.costs[order, variants] > 0, variants, 0)
        costs = train_set.costs[order, variants].tolist()
        samples = [
            Sample(example, train_set.speeds[variant], cost, epoch)
            for example, variant, cost in zip(order.tolist(), variants.tolist(), costs, strict=True)
        ]
        if self._windows:
            samples = self._windows.plan(samples, self._budget, seeded(self._seed, 7, epoch))
        return [[samples[at] for at in group] for group in fill([sample.cost for sample in samples], self._budget)]

    def steps_after(self, done: int) -> Iterator[list[Sample]]:
        for epoch, count in enumerate(self._steps_in_epoch):
            if done < count:
                yield from self.epoch(epoch)[done:]
            done = max(0, done - count)
