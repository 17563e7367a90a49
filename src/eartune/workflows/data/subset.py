from collections.abc import Collection, Mapping
from typing import Any

from eartune.core.errors import UsageError, require_positive
from eartune.core.files import StrPath, listed
from eartune.data.columns import Columns
from eartune.data.read import read_examples
from eartune.data.select import matching, sample
from eartune.data.write import claim_manifest, save_manifest


def data_subset(
    source: StrPath,
    out: StrPath,
    *,
    rows: int | None = None,
    hours: float | None = None,
    per: str | None = None,
    where: Mapping[str, str | Collection[str]] | None = None,
    seed: int = 0,
    columns: Columns | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Of the rows that match `where`, write a random `rows` or `hours`: in all, or for each value of `per`."""
    require_positive(rows=rows, hours=hours)
    if rows is None and hours is None and (per or not where):
        raise UsageError("say how much to keep, with --rows or --hours.")
    claim_manifest(out, overwrite)
    wanted = {field: listed(values) for field, values in (where or {}).items()}
    return save_manifest(out, sample(matching(read_examples(source, columns), wanted), seed, rows, hours, per))
