"""One metric for each value of a field, or for each band of duration."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from eartune.core.errors import EartuneError, suggest
from eartune.metrics.metric import Metric
from eartune.metrics.resampling import number_groups
from eartune.tasks.cells import as_number
from eartune.tasks.task import Row, for_each_row

MAX_GROUPS = 5000
_MISSING = "(missing)"
_EDGES = (2, 5, 10, 20, 30)
_BANDS = ("under 2 s", "2-5 s", "5-10 s", "10-20 s", "20-30 s", "30 s or more")


def break_down(metric: Metric, rows: Sequence[Row], field: str) -> list[dict[str, Any]]:
    """A group's value is None where the metric is undefined, such as EER with one label."""
    if not any(field in row for row in rows):
        raise EartuneError(f"No row has the field {field!r} to break the score down by. {suggest(field, rows[0])}")
    keys = for_each_row(lambda row: _group(row, field), rows)
    names = list(dict.fromkeys(keys))
    if len(names) > MAX_GROUPS:
        raise EartuneError(
            f"{field!r} has {len(names):,} values, and a breakdown takes at most {MAX_GROUPS:,}. Pick a coarser field."
        )
    groups = number_groups(keys)
    values = metric.weighted(groups, np.eye(len(names)))
    table = [
        {"group": name, "rows": int(size), "value": float(value) if np.isfinite(value) else None}
        for name, size, value in zip(names, np.bincount(groups), values, strict=True)
    ]
    order = [*_BANDS, _MISSING] if field == "duration" else sorted(names)
    place = {name: index for index, name in enumerate(order)}
    return sorted(table, key=lambda entry: place[str(entry["group"])])


def _group(row: Row, field: str) -> str:
    value = row.get(field)
    if value is None or value == "":
        return _MISSING
    return _BANDS[bisect_right(_EDGES, as_number(value))] if field == "duration" else str(value)
