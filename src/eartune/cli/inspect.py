"""`inspect`, `doctor` and `cache`, which look at a checkpoint and at the machine."""

from typing import Annotated

import typer

from eartune.cli.command import command
from eartune.reporting.models import describe_cache, describe_inspection, describe_machine


@command(describe=describe_inspection)
def inspect(model: Annotated[str, typer.Argument(help="A model folder, a run folder or a Hub name.")]) -> None:
    """Describe a checkpoint from its config and headers, without reading or downloading its weights."""


@command(describe=describe_machine)
def doctor() -> None:
    """Check that this machine can train: versions, devices, arithmetic, other users of the GPU, and disk."""


@command(describe=describe_cache)
def cache(clear: Annotated[bool, typer.Option("--clear", help="Remove what the caches hold.")] = False) -> None:
    """Show the size of the caches, which hold your audio and features of it, or clear them."""
