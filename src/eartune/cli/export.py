"""`export`, and `verify`, which checks an export on its runtime."""

from pathlib import Path
from typing import Annotated

import typer

from eartune.cli.command import ASKING, READING, Model, command
from eartune.reporting.models import describe_export, describe_verification


@command(describe=describe_export)
def export(
    run: Annotated[Path, typer.Argument(help="A finished run's folder.")],
    format: Annotated[str, typer.Option("--format", help="Such as transformers, adapter, nemo, vllm or gguf.")],
    out: Annotated[Path, typer.Option(help="A new folder.")],
) -> None:
    """Write a run's model, with its model card, for another tool or runtime."""


@command(*READING, *ASKING, describe=describe_verification)
def verify(
    model: Model,
    target: Annotated[str, typer.Option(help="An OpenAI-compatible URL, or an export to start vLLM or llama.cpp on.")],
    data: Annotated[str, typer.Option(help="Labelled recordings.")],
    base: Annotated[str | None, typer.Option(help="The model before tuning. Default: the run's own base.")] = None,
    rows: Annotated[int, typer.Option(help="How many rows to draw from the data.")] = 200,
    min_agreement: Annotated[float, typer.Option(help="The percentage of hypotheses that must be the same.")] = 98.0,
    api_key_env: Annotated[str | None, typer.Option(help="The environment variable with the target's key.")] = None,
) -> None:
    """Check that a runtime answers as the tuned model does, and not as its base."""
