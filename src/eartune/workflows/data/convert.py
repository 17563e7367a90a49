from typing import Any

from eartune.core.files import StrPath
from eartune.core.records import SAMPLE_RATE
from eartune.data.check import load_checked
from eartune.data.columns import Columns
from eartune.data.write import claim_manifest, save_manifest


def data_convert(
    source: StrPath, out: StrPath, *, columns: Columns | None = None, skip_bad: bool = False, overwrite: bool = False
) -> dict[str, Any]:
    """Check any data set, and write it as a manifest in which every row has a duration."""
    claim_manifest(out, overwrite)
    checked = load_checked(source, target_field=None, columns=columns, skip_bad=skip_bad)
    for example, samples in zip(checked.examples, checked.samples, strict=True):
        example.row["duration"] = example.row.get("duration") or sum(samples) / SAMPLE_RATE
    return checked.summary | save_manifest(out, checked.examples)
