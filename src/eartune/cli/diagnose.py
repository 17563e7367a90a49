"""The command `diagnose`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import eartune
from eartune.cli.command import Output, arguments, command


@command("settings")
def diagnose(
    run: Path,
    train: Annotated[list[str] | None, typer.Option(help="If the run does not record it, or it has moved.")] = None,
    dev: Annotated[str | None, typer.Option(help="If its audio has moved.")] = None,
    rows: Annotated[int, typer.Option(min=1, help="How many training rows to decode.")] = 200,
    **options: Any,
) -> Output:
    """Name what limits a finished run, with what can help and what cannot."""
    result = eartune.diagnose(**arguments(locals()))
    from eartune.reporting.advice import describe_diagnosis

    return Output(result, describe_diagnosis(result))
