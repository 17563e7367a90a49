import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from eartune.core.errors import UsageError
from eartune.core.files import StrPath
from eartune.data.blend import blend_counts, blend_indices, parse_weighted
from eartune.data.columns import Columns
from eartune.data.read import MOST_ROWS, UniqueNames, read_examples
from eartune.data.write import claim_manifest, save_manifest


def data_mix(
    sources: Sequence[StrPath],
    out: StrPath,
    *,
    rows: int | None = None,
    seed: int = 0,
    columns: Columns | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a shuffled blend of sources such as "a.json:0.6". A set that is too small for its share is repeated."""
    if isinstance(sources, str | os.PathLike) or not sources or (rows is not None and not 0 < rows <= MOST_ROWS):
        raise UsageError(f"a mix needs a list of sources, and from 1 to {MOST_ROWS:,} rows.")
    claim_manifest(out, overwrite)
    paths, weights = zip(*(parse_weighted(os.fspath(source)) for source in sources), strict=True)
    sets = [read_examples(path, columns) for path in paths]
    sizes, pool = list(map(len, sets)), [example for examples in sets for example in examples]
    mixed, ids = [], UniqueNames()
    for index in blend_indices(sizes, weights, seed, 0, rows):
        example = pool[index]
        mixed.append(
            replace(example, row=example.row | {"id": ids.claim(example.id)}) if "id" in example.row else example
        )
    counts = blend_counts(sizes, weights, len(mixed))
    notes = [
        f"{count:,} rows from the {size:,} of {path}." for count, size, path in zip(counts, sizes, paths, strict=True)
    ]
    return save_manifest(out, mixed) | {"rows_by_source": counts, "notes": notes}
