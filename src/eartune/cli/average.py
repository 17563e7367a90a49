"""The command `average`."""

from pathlib import Path
from typing import Annotated

import typer

import eartune
from eartune.cli.command import Output, arguments, command


@command()
def average(
    run: Annotated[Path, typer.Argument(help="A finished run.")],
    out: Annotated[Path, typer.Option(help="A new folder for the model.")],
    steps: Annotated[
        list[int] | None, typer.Option("--step", help="Repeatable. Default: the best three on dev.")
    ] = None,
    base_weight: Annotated[float, typer.Option(help="The base model's share. 0.5 undoes much forgetting.")] = 0.0,
    score: Annotated[bool, typer.Option(help="Compare it with the run's model, on the run's dev and guard.")] = True,
) -> Output:
    """Average a run's checkpoints into one model."""
    result = eartune.average(**arguments(locals()))
    from eartune.reporting.terminal import describe_average

    return Output(result, describe_average(result))
