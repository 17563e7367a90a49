"""Describes a data set: its hours, durations, speakers and groups."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from eartune.core.records import Example
from eartune.data.select import field_names, field_values
from eartune.data.split_names import splits_of

_MOST_GROUPS = 60
_ROWS_SHOWN = 3
_NOT_METADATA = frozenset(
    {
        "audio_filepath",
        "id",
        "text",
        "pred_text",
        "answers",
        "context",
        "system_prompt",
        "offset",
        "duration",
        "_skipme",
    }
)


def metadata_fields(examples: Sequence[Example]) -> list[str]:
    return [name for name in field_names(examples) if name not in _NOT_METADATA]


def group_sizes(examples: Sequence[Example], field: str) -> Counter[str] | None:
    """Rows for each value of a field, unless its values are too many, or too seldom shared, to be groups."""
    sizes = Counter(field_values(examples, field))
    return sizes if len(sizes) <= min(_MOST_GROUPS, max(1, len(examples) // 2)) else None


def spelling_warnings(examples: Sequence[Example]) -> list[str]:
    """A speaker who is written in two ways could land on both sides of a split."""
    warnings = []
    for field in ("speaker", "lang", "label"):
        first: dict[str, str] = {}
        for name in {str(example.row[field]): None for example in examples if field in example.row}:
            other = first.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
            if other != name:
                warnings.append(f"The {field} {other!r} is also written {name!r}. If they are one, write them alike.")
                break
    return warnings


def profile(examples: Sequence[Example], seconds: Sequence[float]) -> dict[str, Any]:
    spread = np.percentile(seconds or [0], [0, 50, 95, 100]).round(3).tolist()
    groups = {field: group_sizes(examples, field) for field in sorted(metadata_fields(examples))}
    return {
        "rows": len(examples),
        "seconds": round(sum(seconds), 3),
        "hours": round(sum(seconds) / 3600, 4),
        "durations": dict(zip(("min", "median", "p95", "max"), spread, strict=True)),
        "speakers": len({example.speaker for example in examples} - {None}),
        "groups": {field: dict(sizes.most_common()) for field, sizes in groups.items() if sizes},
    }


def preview(examples: Sequence[Example], seconds: Sequence[float], target_field: str | None) -> dict[str, Any]:
    """The size of each split, if there are several, and the first rows of each as they were understood."""
    names = splits_of(examples)
    sizes: dict[str, dict[str, float]] = {name: {"rows": 0, "seconds": 0} for name in names}
    first_rows: list[dict[str, Any]] = []
    for example, length, name in zip(examples, seconds, names, strict=True):
        size = sizes[name]
        size["rows"], size["seconds"] = size["rows"] + 1, size["seconds"] + length
        if size["rows"] <= _ROWS_SHOWN and len(first_rows) < _MOST_GROUPS:
            first_rows.append(_as_understood(example, target_field) | ({"split": name} if len(sizes) > 1 else {}))
    splits = {name: size | {"seconds": round(size["seconds"], 3)} for name, size in sizes.items()}
    return {"splits": splits if len(splits) > 1 else {}, "first_rows": first_rows}


def _as_understood(example: Example, target_field: str | None) -> dict[str, Any]:
    clip = example.audio[0]
    place = {
        "audio": example.row["audio_filepath"],
        "offset": clip.offset,
        "duration": clip.duration,
        "channel": clip.channel,
    }
    target = {} if target_field in (None, "text") else {"target": example.row.get(target_field or "")}
    return {
        "line": example.line,
        **place,
        "text": example.text,
        **target,
        "prompt": example.prompt,
        "language": example.language,
    }
