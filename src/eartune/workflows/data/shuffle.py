from typing import Any

from eartune.core.files import StrPath
from eartune.data.blend import seeded
from eartune.data.columns import Columns
from eartune.data.read import read_examples
from eartune.data.write import claim_manifest, save_manifest


def data_shuffle(
    source: StrPath, out: StrPath, *, seed: int = 0, columns: Columns | None = None, overwrite: bool = False
) -> dict[str, Any]:
    """Write every row once, in random order."""
    claim_manifest(out, overwrite)
    examples = read_examples(source, columns)
    return save_manifest(out, [examples[index] for index in seeded(seed).permutation(len(examples))])
