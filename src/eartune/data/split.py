"""Holds out part of a data set, so that no speaker or recording is on both sides."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence

from eartune.core.errors import EartuneError, UsageError
from eartune.core.records import Example
from eartune.data.blend import seeded
from eartune.data.problems import count_of
from eartune.data.select import field_values


def hold_out(
    examples: Sequence[Example], fraction: float, seed: int, stratify: str | None = None, by: str | None = None
) -> tuple[list[Example], list[Example], str]:
    """The kept rows, the held-out rows, and a sentence that says how they were chosen.

    Rows stay together by the field `by`, or else by speaker, recording or clip: the first that allows a split.
    With `stratify`, that field's values keep their proportions, and each keeps a row on the kept side.
    """
    if not 0 < fraction < 1:
        raise UsageError(f"the share to hold out must be between 0 and 1, such as 0.1, not {fraction:g}.")
    labels = field_values(examples, stratify) if stratify else [""] * len(examples)
    for unit, keys in _groupings(examples, by):
        if held := _choose_groups(keys, labels, fraction, seed):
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
    if by:
        yield by, field_values(examples, by)
        return
    if any(example.speaker for example in examples):
        yield "speaker", [example.speaker or (example.audio[0].path,) for example in examples]
    yield "recording", [example.audio[0].path for example in examples]
    yield "clip", [example.audio for example in examples]


def _choose_groups(keys: Sequence[Hashable], labels: Sequence[str], fraction: float, seed: int) -> set[Hashable]:
    """In random order, take each group that brings the held-out count of its labels nearer to the target."""
    groups: dict[Hashable, dict[str, int]] = {}
    for key, label in zip(keys, labels, strict=True):
        counts = groups.setdefault(key, {})
        counts[label] = counts.get(label, 0) + 1
    kept = Counter(labels)
    wanted = {label: fraction * count for label, count in kept.items()}

    def gain(key: Hashable) -> float:
        return sum(wanted[label] ** 2 - (wanted[label] - count) ** 2 for label, count in groups[key].items())

    def can_spare(key: Hashable) -> bool:
        return all(count < kept[label] for label, count in groups[key].items())

    names = list(groups)
    shuffled = [names[index] for index in seeded(seed).permutation(len(names))]
    held = set()
    for key in shuffled:
        if gain(key) > 0 and can_spare(key):
            held.add(key)
            for label, count in groups[key].items():
                kept[label] -= count
                wanted[label] -= count
    return held or set(sorted(filter(can_spare, shuffled), key=gain)[-1:])
