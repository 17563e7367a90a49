from pathlib import Path
from typing import Any

from eartune.core.errors import UsageError
from eartune.core.files import StrPath
from eartune.data.columns import Columns
from eartune.data.read import read_examples
from eartune.data.split import hold_out_shares
from eartune.data.write import claim_manifest, save_manifest


def data_split(
    source: StrPath,
    out: StrPath,
    *,
    dev: float = 0.1,
    test: float = 0.1,
    by: str | None = None,
    stratify: str | None = None,
    seed: int = 0,
    columns: Columns | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write train.json, dev.json and test.json into the folder `out`. A share of 0 leaves its file out."""
    if not (min(dev, test) >= 0 and 0 < dev + test < 1):
        raise UsageError("--dev and --test are shares, such as 0.1, and must add up to between 0 and 1.")
    shares = {name: share for name, share in (("test", test), ("dev", dev)) if share}
    files = {name: Path(out, f"{name}.json") for name in ("train", *shares)}
    for file in files.values():
        claim_manifest(file, overwrite)
    splits, notes = hold_out_shares(read_examples(source, columns), shares, seed, stratify, by)
    return {"splits": {name: save_manifest(files[name], examples) for name, examples in splits.items()}, "notes": notes}
