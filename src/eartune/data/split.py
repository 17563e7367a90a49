"""Holds out part of a data set, so that no speaker or recording is on both sides."""

import heapq
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence

from eartune.core.errors import EartuneError, UsageError
from eartune.core.records import Example
from eartune.data.blend import seeded
from eartune.data.lineage import has_derived, origins
from eartune.data.problems import count_of
from eartune.data.select import field_values

# A total that is within this share of its target is left as the labels have it.
_NEAR_ENOUGH = 0.05


def hold_out(
    examples: Sequence[Example],
    fraction: float,
    seed: int,
    stratify: str | None = None,
    by: str | None = None,
    balance: bool = True,
) -> tuple[list[Example], list[Example], str]:
    """The kept rows, the held-out rows, and a sentence that says how they were chosen.

    Rows stay together by the field `by`, or else by speaker, recording or clip: the first that allows a split.
    A derived clip stays with its source. With `stratify`, that field's values keep their proportions, and each keeps
    a row on the kept side. Without `balance`, each value's share is rounded alone, whatever that makes of the total.
    """
    if not 0 < fraction < 1:
        raise UsageError(f"the share to hold out must be between 0 and 1, such as 0.1, not {fraction:g}.")
    labels = field_values(examples, stratify) if stratify else [""] * len(examples)
    for unit, keys in _groupings(examples, by):
        if held := _Choice(keys, labels, fraction, seed).held(balance and bool(stratify)):
            sides: tuple[list[Example], list[Example]] = [], []
            for example, key in zip(examples, keys, strict=True):
                sides[key in held].append(example)
            how = f"Held out {len(sides[1]):,} of {len(examples):,} rows by {unit} ({count_of(len(held), 'group')})"
            how += f", stratified by {stratify}." if stratify else "."
            if unit != "speaker" and not by:
                how += " Speakers could not be kept apart, so scores on it may flatter the model."
            return *sides, how
    cause = f"one {by or 'clip'}" + (f" for each {stratify}" if stratify else "")
    raise EartuneError(f"nothing can be held out, because the data has only {cause}. Add data, or give a separate set.")


def hold_out_shares(
    examples: list[Example], shares: Mapping[str, float], seed: int, stratify: str | None = None, by: str | None = None
) -> tuple[dict[str, list[Example]], list[str]]:
    """Each named share of the whole, with the rest as "train", and a sentence for each."""
    splits, notes, left = {"train": examples}, [], 1.0
    for name, share in shares.items():
        splits["train"], splits[name], how = hold_out(splits["train"], share / left, seed, stratify, by)
        notes.append(f"{name}: {how}")
        left -= share
    return splits, notes


def _groupings(examples: Sequence[Example], by: str | None) -> Iterator[tuple[str, Sequence[Hashable]]]:
    # Finding origins reads every file, which a set with no derived rows can do without.
    derived = has_derived(examples)
    clips = [origins(example) if derived else example.audio for example in examples]

    def with_sources(keys: Sequence[Hashable]) -> Sequence[Hashable]:
        first: dict[Hashable, Hashable] = {}
        return list(map(first.setdefault, clips, keys)) if derived else keys

    if by:
        yield by, with_sources(field_values(examples, by))
        return
    recordings = [own[0].path for own in clips]
    if any(example.speaker for example in examples):
        yield "speaker", with_sources([each.speaker or (own,) for each, own in zip(examples, recordings, strict=True)])
    yield "recording", recordings
    yield "clip", clips


class _Choice:
    """Chooses whole groups, so that the held-out count of each label comes near its target."""

    def __init__(self, keys: Sequence[Hashable], labels: Sequence[str], fraction: float, seed: int) -> None:
        self._groups: dict[Hashable, dict[str, int]] = {}
        for key, label in zip(keys, labels, strict=True):
            counts = self._groups.setdefault(key, {})
            counts[label] = counts.get(label, 0) + 1
        names = list(self._groups)
        self._shuffled = [names[index] for index in seeded(seed).permutation(len(names))]
        self._kept, self._target = Counter(labels), fraction * len(labels)
        self._wanted = {label: fraction * count for label, count in self._kept.items()}
        self._held: set[Hashable] = set()

    def held(self, balance: bool) -> set[Hashable]:
        for key in self._shuffled:
            if self._gain(key) > 0 and self._can_move(key):
                self._move(key)
        if balance:
            self._balance()
        return self._held or set(sorted(filter(self._can_move, self._shuffled), key=self._gain)[-1:])

    def _balance(self) -> None:
        """Many small labels all round the same way. Move the groups that harm their labels least, to mend the total."""
        missing = sum(self._wanted.values())
        if abs(missing) <= _NEAR_ENOUGH * self._target:
            return
        movable = [key for key in self._shuffled if (key in self._held) == (missing < 0)]
        sizes = [sum(self._groups[key].values()) for key in movable]

        def harm(place: int) -> tuple[float, int]:
            return round(-self._gain(movable[place]) / sizes[place], 6), place

        queue, gap = sorted(map(harm, range(len(movable)))), abs(missing)
        while queue and gap > 0:
            _, place = entry = heapq.heappop(queue)
            # Earlier moves may have made this one dearer.
            if harm(place) > entry:
                heapq.heappush(queue, harm(place))
            elif sizes[place] < 2 * gap and self._can_move(movable[place]):
                self._move(movable[place])
                gap -= sizes[place]

    def _change(self, key: Hashable) -> Iterator[tuple[str, int]]:
        """How many rows of each label are held out by moving the group to the other side."""
        sign = -1 if key in self._held else 1
        return ((label, sign * count) for label, count in self._groups[key].items())

    def _gain(self, key: Hashable) -> float:
        return sum(self._wanted[label] ** 2 - (self._wanted[label] - count) ** 2 for label, count in self._change(key))

    def _can_move(self, key: Hashable) -> bool:
        return all(count < self._kept[label] for label, count in self._change(key))

    def _move(self, key: Hashable) -> None:
        for label, count in self._change(key):
            self._kept[label] -= count
            self._wanted[label] -= count
        self._held ^= {key}
