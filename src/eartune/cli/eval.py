"""The command `eval`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import eartune
from eartune.cli.command import ASKING, READING, Model, Output, arguments, command


@command(*READING, *ASKING, "engine", "overwrite")
def eval(
    model: Model,
    data: Annotated[str, typer.Option(help="Labelled recordings.")],
    out: Annotated[Path, typer.Option(help="The predictions file. Repeat the command to resume it.")],
    verify: Annotated[
        bool, typer.Option("--verify", help="First decode a sample with each optimization on and off.")
    ] = False,
    **options: Any,
) -> Output:
    """Decode a data set with a model, and score it."""
    result = eartune.eval(**arguments(locals()))
    from eartune.reporting.terminal import describe_score

    return Output(result, describe_score(result))
