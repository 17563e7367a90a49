"""Chooses rows by their fields, their number or their hours."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from eartune.audio.decode import count_samples
from eartune.core.errors import EartuneError, suggest
from eartune.core.records import SAMPLE_RATE, Example
from eartune.data.blend import seeded
from eartune.data.fields import as_text


def field_names(examples: Sequence[Example]) -> list[str]:
    return list({name: None for example in examples for name in example.row})


def field_values(examples: Sequence[Example], field: str) -> list[str]:
    """Each row's value as text, and "" where it has none. A field that no row has is an error."""
    if examples and not any(field in example.row for example in examples):
        raise EartuneError(f"no row has the field {field!r}. {suggest(field, field_names(examples))}", examples[0].file)
    return ["" if (value := example.row.get(field)) is None else as_text(value) for example in examples]


def seconds_of(example: Example) -> float:
    """The declared duration, or else the audio's."""
    return example.row.get("duration") or sum(map(count_samples, example.audio)) / SAMPLE_RATE


def matching(examples: Sequence[Example], wanted: Mapping[str, Collection[str]]) -> list[Example]:
    """The rows that have, in every field, one of the values wanted for it."""
    keep = [True] * len(examples)
    for field, allowed in wanted.items():
        values = field_values(examples, field)
        for absent in sorted(set(allowed) - set(values)):
            hint = suggest(absent, list(dict.fromkeys(values))[:50])
            raise EartuneError(f"no row has {field}={absent}. {hint}", examples[0].file)
        keep = [kept and value in allowed for kept, value in zip(keep, values, strict=True)]
    return [example for example, kept in zip(examples, keep, strict=True) if kept]


def sample(
    examples: Sequence[Example], seed: int, rows: int | None = None, hours: float | None = None, per: str | None = None
) -> list[Example]:
    """A uniform sample in the original order, of at most `rows` and `hours`: in all, or for each value of `per`."""
    groups = field_values(examples, per) if per else [""] * len(examples)
    counts: Counter[str] = Counter()
    seconds = dict.fromkeys(groups, 0.0)
    chosen = []
    for index in seeded(seed).permutation(len(examples)).tolist():
        group = groups[index]
        if counts[group] == rows:
            continue
        if hours is not None:
            # Going on to look for a clip that still fits would favour short ones.
            if seconds[group] <= hours * 3600:
                seconds[group] += seconds_of(examples[index])
            if seconds[group] > hours * 3600:
                continue
        counts[group] += 1
        chosen.append(index)
    return [examples[index] for index in sorted(chosen)]
