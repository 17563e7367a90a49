from collections.abc import Sequence
from typing import Any

from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import StrPath, listed
from eartune.data.blend import seeded
from eartune.data.columns import Columns
from eartune.data.mismatch import labels_of
from eartune.data.read import read_examples
from eartune.data.templates import fill
from eartune.data.write import claim_manifest, save_manifest

_MOST_LABELS = 1000


def data_prompt(
    source: StrPath,
    out: StrPath,
    templates: str | Sequence[str],
    *,
    target_field: str = "text",
    labels_from: StrPath | None = None,
    seed: int = 0,
    columns: Columns | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Give each row a prompt from one of the templates, in which `{field}` is the row's value.

    `{labels}` lists the values of `target_field`, in `labels_from` or else in the source.
    """
    choices = listed(templates)
    if not choices:
        raise UsageError("give at least one --template.")
    claim_manifest(out, overwrite)
    examples = read_examples(source, columns)
    shared = {}
    if any("{labels}" in template for template in choices):
        labels = sorted(labels_of(read_examples(labels_from, columns) if labels_from else examples, target_field))
        if not 0 < len(labels) <= _MOST_LABELS:
            cause = f"{{labels}} needs 1 to {_MOST_LABELS} labels, and {target_field} has {len(labels)} values."
            raise EartuneError(f"{cause} Name the label with --target-field.", labels_from or source)
        shared["labels"] = ", ".join(labels)
    for example, choice in zip(examples, seeded(seed).integers(len(choices), size=len(examples)), strict=True):
        try:
            example.row["context"] = fill(choices[choice], example.row | shared)
        except EartuneError as error:
            raise EartuneError(error.message, example.file, example.line) from None
    gives_away = any(f"{{{target_field}}}" in template for template in choices)
    warnings = [f"The prompt holds {{{target_field}}}, so a model can read its target there."] if gives_away else []
    return save_manifest(out, examples) | {"warnings": warnings}
