from typing import Any

from eartune.core.files import StrPath
from eartune.data.check import check_source
from eartune.data.columns import Columns
from eartune.data.mismatch import compare_sets
from eartune.data.profile import group_sizes
from eartune.data.read import read_examples


def data_check(
    source: StrPath,
    *,
    target_field: str | None = "text",
    train: StrPath | None = None,
    columns: Columns | None = None,
) -> dict[str, Any]:
    """Describe a data set and list its bad rows. With `train`, also tell how it differs from that set."""
    checked = check_source(source, target_field, columns)
    if train is not None:
        training = read_examples(train, columns)
        closed_labels = target_field is not None and group_sizes(training, target_field) is not None
        checked.summary["warnings"] += compare_sets(training, checked.examples, target_field, closed_labels)
    return checked.summary
