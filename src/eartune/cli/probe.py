"""The command `probe`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import eartune
from eartune.cli.command import ASKING, Model, Output, arguments, command


@command(*ASKING, "target_field", "columns", "skip_bad")
def probe(
    model: Model,
    train: Annotated[list[str], typer.Option(metavar="DATA", help="Labelled recordings. Repeatable.")],
    out: Annotated[Path, typer.Option(help="A new folder, which `eval --model` takes.")],
    dev: Annotated[str | None, typer.Option(help="Chooses the features and penalty. Default: split off train.")] = None,
    test: Annotated[str | None, typer.Option(help="Scored once, after that choice.")] = None,
    features: Annotated[str, typer.Option(help="pooled (encoder output), scores (of the labels) or auto.")] = "auto",
    task: Annotated[str | None, typer.Option(help="classification (the default) or detection.")] = None,
    **options: Any,
) -> Output:
    """Fit a linear classifier on a frozen model. It takes one pass over the audio, and can beat a fine-tune."""
    result = eartune.probe(**arguments(locals()))
    from eartune.reporting.terminal import describe_score

    titles = {"dev": "Dev, which chose the probe and so flatters it", "test": "Test"}
    parts = [f"{title}\n{describe_score(result[split])}" for split, title in titles.items() if result[split]]
    chosen = f"{result['features']} features, penalty {result['penalty']:g}, {result['train_rows']:,} rows"
    return Output(result, "\n\n".join([*parts, f"Probe: {out} ({chosen})"]))
