"""The command `prompts`."""

from pathlib import Path
from typing import Annotated

import typer

from eartune.cli.command import READING, Model, command
from eartune.reporting.advice import describe_sweep


@command(*READING, "language", "settings", describe=describe_sweep)
def prompts(
    model: Model,
    dev: Annotated[str, typer.Option(help="Labelled recordings, which choose the prompt.")],
    test: Annotated[str | None, typer.Option(help="For the baseline, and the test-oracle beside it.")] = None,
    candidates: Annotated[Path | None, typer.Option(help="A file of your prompts, one on each line.")] = None,
    built_in: Annotated[bool, typer.Option(help="Try eartune's own prompts too.")] = True,
    domain: Annotated[str | None, typer.Option(help='What the recordings are about, such as "radiology".')] = None,
    llm: Annotated[str | None, typer.Option(help="Proposes prompts: a folder, a Hub name or a served model.")] = None,
    llm_url: Annotated[str | None, typer.Option(help="Its OpenAI-compatible server. It is sent dev text.")] = None,
    api_key_env: Annotated[str | None, typer.Option(help="The variable that holds the server's key.")] = None,
    rounds: Annotated[int | None, typer.Option(min=0, help="Rounds of proposals. Default: 2 with --llm.")] = None,
    prompt: Annotated[str | None, typer.Option(help="The prompt to beat. Default: the model's or the task's.")] = None,
) -> None:
    """Rank prompts on dev, before any training."""
