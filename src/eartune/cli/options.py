"""Options that several verbs share."""

from typing import Annotated

import typer

from eartune.core.errors import UsageError

TargetField = Annotated[str | None, typer.Option(help="The field that holds the reference. Default: the task's own.")]
NormalizerName = Annotated[str | None, typer.Option(help="default, none, english, basic or leaderboard.")]
ColumnNames = Annotated[
    list[str] | None, typer.Option("--column", metavar="FIELD=COLUMN", help="Such as text=sentence. Repeatable.")
]
SkipBad = Annotated[bool, typer.Option("--skip-bad", help="Leave bad rows out, and count them.")]


def parse_pairs(option: str, given: list[str] | None, example: str) -> dict[str, str]:
    if wrong := [pair for pair in given or () if "=" not in pair]:
        raise UsageError(f"{option} takes a name and a value, such as {example}, not {wrong[0]!r}.")
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in given or ())}
