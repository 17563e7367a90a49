"""Where a row came from. Synthetic speech, or text that a model wrote, proves less than the real thing."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from eartune.core.records import Example
from eartune.data.blend import blend_counts
from eartune.data.fields import is_set

SYNTHETIC, MODEL_LABELLED = "synthetic", "model_labelled"


def is_marked(row: Mapping[str, Any], mark: str) -> bool:
    flag = row.get(mark)
    return is_set(flag) and str(flag).strip().lower() not in ("no", "n")


def describe_origin(
    sets: Sequence[Sequence[Example]], weights: Sequence[float | None], seconds: Callable[[Example], float]
) -> dict[str, Any]:
    """The shares are of the audio that an epoch hears, so a small set with a large weight counts for its weight."""
    sizes = list(map(len, sets))
    heard = dict.fromkeys((SYNTHETIC, MODEL_LABELLED), 0.0)
    total, real_rows = 0.0, 0
    for examples, drawn in zip(sets, blend_counts(sizes, weights, sum(sizes)), strict=True):
        for example in examples:
            total += (length := seconds(example) * drawn / len(examples))
            for mark in heard:
                heard[mark] += length if is_marked(example.row, mark) else 0
            real_rows += not is_marked(example.row, SYNTHETIC)
    shares = {f"{mark}_share": length / total for mark, length in heard.items()}
    return {SYNTHETIC: real_rows < sum(sizes), "real_rows": real_rows, **shares}
