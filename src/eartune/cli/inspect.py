"""The command `inspect`."""

from collections.abc import Iterator
from typing import Annotated, Any

import typer
from rich.filesize import decimal

import eartune
from eartune.cli.command import Output, command


@command()
def inspect(model: Annotated[str, typer.Argument(help="A model folder, a run folder or a Hub name.")]) -> Output:
    """Describe a checkpoint from its config and headers, without reading or downloading its weights."""
    result = eartune.inspect(model)
    return Output(result, "\n".join(_inspection_lines(result)), failed=not result["passed"])


def _size(sizes: dict[str, Any]) -> str:
    return f"{sizes['tensors']:,} tensors, {sizes['parameters']:,} parameters, {decimal(sizes['bytes'])}"


def _inspection_lines(result: dict[str, Any]) -> Iterator[str]:
    if "adapter" in result:
        yield f"{result['model']}: an adapter. Inspect its base for the sizes."
        yield from map(base_line, result["adapter"]["bases"])
        return
    yield f"{result['model']}: {result['family']}, {_size(result)}"
    for name, part in result["parts"].items():
        yield f"\n{name}: {_size(part)}"
        for each in part["patterns"]:
            yield f"  {each['count']:5} x {each['pattern']}  {each['dtype']} {each['shape']}"
        if candidates := part["lora_candidates"]:
            yield "  LoRA candidates: " + ", ".join(f"{layer} ({count})" for layer, count in candidates.items())
    yield "\nCoverage"
    yield from (f"  {'passed' if each['holds'] else 'failed'}  {each['detail']}" for each in result["coverage"])
    yield "\nMemory for training in bfloat16, before activations"
    for plan in result["training_memory"]:
        yield f"  {decimal(plan['bytes']):>9}  {plan['settings']} ({plan['trained'] / 1e6:,.1f}M trained)"


def base_line(base: dict[str, Any]) -> str:
    return f"Base: {base['name']}" + (f" at {base['revision']}" if base["revision"] else "")
