from typing import Any

from eartune.core.files import StrPath
from eartune.data.blend import seeded
from eartune.data.columns import Columns
from eartune.data.read import read_examples
from eartune.workflows.data.manifests import claim, save


def data_shuffle(
    source: StrPath, out: StrPath, *, seed: int = 0, columns: Columns | None = None, overwrite: bool = False
) -> dict[str, Any]:
    """Write every row once, in random order."""
    claim(out, overwrite)
    examples = read_examples(source, columns)
    return save(out, [examples[index] for index in seeded(seed).permutation(len(examples))])
