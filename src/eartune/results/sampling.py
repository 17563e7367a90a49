"""Decide which rows are independent. One speaker's rows succeed and fail together."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from eartune.metrics.resampling import Resampler, number_groups
from eartune.tasks.task import Row
from eartune.text.normalizers import get_normalizer

# Below this, a test by speaker could hardly reach significance even if every speaker improved.
ENOUGH_SPEAKERS = 8
ENOUGH_ROWS = 30


def speakers_of(rows: Sequence[Row]) -> np.ndarray | None:
    """Names that differ only in case or punctuation count as one voice, since too many would flatter the interval."""
    return _sharing(rows, "speaker", cache(get_normalizer()))


def choose_resampler(rows: Sequence[Row]) -> tuple[Resampler, list[str]]:
    """By speaker where there are enough, else by recording where rows share them, else by row; and any caveats."""
    warnings = []
    if len(rows) < ENOUGH_ROWS:
        warnings.append(f"With only {len(rows)} of the {ENOUGH_ROWS} rows that it needs, the interval is rough.")
    if (speakers := speakers_of(rows)) is not None:
        if (count := speakers.max() + 1) >= ENOUGH_SPEAKERS:
            return Resampler("speaker", speakers), warnings
        voices = "one speaker" if count == 1 else f"{count} speakers"
        warnings.append(
            f"The rows come from only {voices}, so the interval covers more speech from them, not new voices. "
            f"That takes at least {ENOUGH_SPEAKERS} speakers."
        )
    recordings = _sharing(rows, "audio_filepath", str)
    if recordings is not None and ENOUGH_SPEAKERS <= recordings.max() + 1 < len(rows):
        return Resampler("recording", recordings), warnings
    return Resampler("row", np.arange(len(rows))), warnings


def _sharing(rows: Sequence[Row], field: str, identify: Callable[[str], str]) -> np.ndarray | None:
    """Number the field's values. Rows that lack one may well share it, so they form one group."""
    values = [row.get(field) for row in rows]
    if 2 * (values.count(None) + values.count("")) > len(rows):
        return None
    return number_groups([identify(str(value)) for value in values])
