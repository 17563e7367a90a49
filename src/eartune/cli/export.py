"""The command `export`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.filesize import decimal

import eartune
from eartune.cli.command import Output, command
from eartune.cli.inspect import base_line


@command()
def export(
    run: Annotated[Path, typer.Argument(help="A finished run's folder.")],
    form: Annotated[str, typer.Option("--format", help="Such as transformers, adapter, nemo, vllm or gguf.")],
    out: Annotated[Path, typer.Option(help="A new folder.")],
) -> Output:
    """Write a run's model, with its model card, for another tool or runtime."""
    result = eartune.export(run, out, format=form)
    from eartune.exporters.registry import EXPORTERS

    lines = [f"Wrote {out} ({decimal(result['bytes'])}).", *map(base_line, result.get("bases", ()))]
    if "peft" in result:
        lines.append("It loads in eartune and in PEFT." if result["peft"] else "It loads in eartune, not in PEFT.")
    if EXPORTERS[form].is_served:
        lines.append("Its README.md says how to serve it. Check it first with `eartune verify`.")
    return Output(result, "\n".join(lines))
