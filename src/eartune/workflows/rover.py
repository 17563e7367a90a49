"""Combine several systems' transcripts by voting."""

import math
from collections.abc import Sequence
from typing import Any

from eartune.core.errors import UsageError
from eartune.core.files import StrPath
from eartune.data.columns import Columns
from eartune.data.write import claim_manifest
from eartune.results.voting import MAX_SYSTEMS, vote_files
from eartune.tasks.registry import get_task


def rover(
    predictions: Sequence[StrPath],
    *,
    out: StrPath,
    weights: Sequence[float] | None = None,
    normalizer: str | None = None,
    target_field: str | None = None,
    columns: Columns | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write the vote to `out`, in the first file's order. With references, score it beside each system."""
    weights = list(weights or [1.0] * len(predictions))
    if isinstance(predictions, str) or not 2 <= len(predictions) <= MAX_SYSTEMS:
        raise UsageError(f"Voting takes from 2 to {MAX_SYSTEMS} prediction files.")
    if len(weights) != len(predictions) or not all(0 < weight < math.inf for weight in weights):
        raise UsageError(f"Give one positive --weight for each of the {len(predictions)} files, or none.")
    claim_manifest(out, overwrite, *predictions)
    task = get_task("asr", target_field=target_field, normalizer=normalizer)
    return vote_files(predictions, out, task, weights, columns)
