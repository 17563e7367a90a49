"""Decode a data set with a model, and score it."""

from pathlib import Path
from typing import Unpack

from eartune.checkpoint.source import locate
from eartune.core.files import StrPath
from eartune.evaluation.files import Evaluation, evaluate
from eartune.recipe.load import Options, recipe_from_options


def eval(
    model: StrPath,
    data: StrPath,
    out: StrPath,
    *,
    overwrite: bool = False,
    verify: bool = False,
    **options: Unpack[Options],
) -> Evaluation:
    """Write predictions to `out`, in the data's order, and return their score. The same call again resumes."""
    return evaluate(locate(model), data, Path(out), recipe_from_options(options), overwrite, verify)
