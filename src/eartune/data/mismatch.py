"""Tells how a held-out set differs from the training set."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from eartune.core.records import Example
from eartune.data.fields import as_text
from eartune.data.profile import group_sizes, metadata_fields
from eartune.data.select import field_names, field_values
from eartune.data.split_names import split_column

_LEAST_SHARE_MOVED = 0.3
_LEAST_ROWS = 10
_MOST_NUMBERED_GROUPS = 10


def compare_sets(
    train: Sequence[Example], other: Sequence[Example], target_field: str | None, closed_labels: bool
) -> list[str]:
    """Warnings about labels that train lacks, and about metadata that is distributed differently."""
    if not train or not other:
        return []
    name, warnings = other[0].file or "the held-out set", []
    if (
        closed_labels
        and target_field
        and (unseen := sorted(labels_of(other, target_field) - labels_of(train, target_field)))
    ):
        more = f" and {len(unseen) - 20} more" if len(unseen) > 20 else ""
        warnings.append(f"Labels in {name} never occur in train: {', '.join(unseen[:20])}{more}.")
    shared = set(field_names(train)) & set(field_names(other))
    # Speakers and splits are meant to differ, and a licence goes with its voice.
    expected = ("speaker", "voice_licence", split_column(tuple(other[0].row)))
    for field in (*metadata_fields(other), "duration"):
        if field in shared and field not in expected and (difference := _difference(train, other, field)):
            warnings.append(f"{field} differs between train and {name}: {difference}.")
    return warnings


def labels_of(examples: Sequence[Example], field: str) -> set[str]:
    targets = (example.row.get(field) for example in examples)
    labels = (label for target in targets for label in (target if isinstance(target, list) else [target]))
    return {as_text(label) for label in labels if label is not None}


def _difference(train: Sequence[Example], other: Sequence[Example], field: str) -> str | None:
    ours, theirs = _numbers(train, field), _numbers(other, field)
    is_quantity = field == "duration" or len(set(ours)) > _MOST_NUMBERED_GROUPS
    if not is_quantity and (sizes := group_sizes(train, field)):
        return _moved_share(sizes, Counter(field_values(other, field)))
    if min(len(ours), len(theirs)) < _LEAST_ROWS:
        return None
    low, middle, high = np.percentile(ours, [10, 50, 90])
    median = np.median(theirs)
    return None if low <= median <= high else f"the median is {middle:.3g} in train and {median:.3g} there"


def _moved_share(ours: Counter[str], theirs: Counter[str]) -> str | None:
    our_rows, their_rows = ours.total(), theirs.total()
    excess = {value: count / their_rows - ours[value] / our_rows for value, count in theirs.items()}
    moved = sum(share for share in excess.values() if share > 0)
    # A small sample of many groups differs this much by chance.
    chance = 0.8 * math.sqrt((len(ours) - 1) * (1 / our_rows + 1 / their_rows))
    if moved < max(_LEAST_SHARE_MOVED, min(chance, 0.99)):
        return None
    value = max(excess, key=excess.__getitem__)
    return f"{value!r} is {ours[value] / our_rows:.0%} of train and {theirs[value] / their_rows:.0%} there"


def _numbers(examples: Sequence[Example], field: str) -> list[float]:
    try:
        numbers = [float(value) for example in examples if (value := example.row.get(field)) not in (None, "")]
    except (TypeError, ValueError):
        return []
    return list(filter(math.isfinite, numbers))
