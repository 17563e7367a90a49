"""The command `probe`."""

from pathlib import Path
from typing import Annotated

import typer

from eartune.cli.command import ASKING, Model, command
from eartune.reporting.terminal import describe_probe


@command(*ASKING, "target_field", "columns", "skip_bad", describe=describe_probe)
def probe(
    model: Model,
    train: Annotated[list[str], typer.Option(metavar="DATA", help="Labelled recordings. Repeatable.")],
    out: Annotated[Path, typer.Option(help="A new folder, which `eval --model` takes.")],
    dev: Annotated[str | None, typer.Option(help="Chooses the features and penalty. Default: split off train.")] = None,
    test: Annotated[str | None, typer.Option(help="Scored once, after that choice.")] = None,
    features: Annotated[str, typer.Option(help="pooled (encoder output), scores (of the labels) or auto.")] = "auto",
    task: Annotated[str | None, typer.Option(help="classification (the default) or detection.")] = None,
) -> None:
    """Fit a linear classifier on a frozen model. It takes one pass over the audio, and can beat a fine-tune."""
