"""The verbs for how transcripts are written."""

from pathlib import Path
from typing import Annotated, Any

import typer

import eartune
from eartune.cli.command import Output, arguments, command
from eartune.reporting.conventions import describe_conflicts, describe_followed, describe_inferred, describe_rendered

Text = Annotated[str, typer.Argument(help="A data set, a table with a text column, or a .txt file of lines.")]
Styles = Annotated[
    list[str] | None, typer.Option("--style", metavar="ASPECT=STYLE", help="Such as numbers=digits. Repeatable.")
]
Only = Annotated[list[str] | None, typer.Option(metavar="ASPECT", help="Leave the other aspects alone. Repeatable.")]
Request = Annotated[str | None, typer.Option(help="What comes before the convention. Default: Transcribe the audio.")]


@command("language", "columns")
def infer(
    source: Text,
    styles: Styles = None,
    only: Only = None,
    prompt: Request = None,
    prompt_only: Annotated[bool, typer.Option("--prompt-only", help="Print just the prompt, for --prompt.")] = False,
    **options: Any,
) -> Output:
    """Show how a text writes numbers, units, separators, suffixes, hyphens, punctuation and case."""
    result = eartune.conventions_infer(**arguments(locals() | {"prompt_only": None}))
    return Output(result, result["prompt"] if prompt_only else describe_inferred(result))


@command("language", describe=describe_conflicts, group="conventions")
def compare(source: Text, target: Text) -> None:
    """Show where a source of training text is written otherwise than the target's references."""


@command("language", "seed", "columns", "overwrite", describe=describe_rendered, group="conventions")
def render(
    source: Annotated[str, typer.Argument(help="Labelled recordings.")],
    out: Annotated[Path, typer.Argument(help="The manifest to write.")],
    like: Annotated[str | None, typer.Option(help="References in the target's convention, such as dev.")] = None,
    styles: Styles = None,
    only: Only = None,
    copies: Annotated[int, typer.Option(help="The most conventions for a row. 1 gives the target's alone.")] = 2,
    prompt: Request = None,
) -> None:
    """Write each label in several conventions, with the convention stated in the row's prompt."""


@command(describe=describe_followed, group="conventions")
def check(predictions: Annotated[Path, typer.Argument(help="Predictions for rows that `render` wrote.")]) -> None:
    """Measure how often a model follows the convention in its prompt."""


VERBS = (infer, compare, render, check)
