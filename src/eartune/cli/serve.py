"""The command `serve`."""

from typing import Annotated, Any

import typer

import eartune
from eartune.cli.command import ASKING, Model, Output, command, emit
from eartune.core.errors import UsageError


@command(*ASKING)
def serve(
    model: Model,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="Any address but loopback needs a key in EARTUNE_API_KEY.")] = "127.0.0.1",
    base: Annotated[str | None, typer.Option(help="A model to compare with. Default: the run's own base.")] = None,
    no_base: Annotated[bool, typer.Option("--no-base", help="Do not load the run's base.")] = False,
    max_upload_mb: Annotated[float, typer.Option(help="The largest request.")] = 25,
    max_minutes: Annotated[
        float | None, typer.Option(help="Of audio in a request. Default: 30 for transcripts, else 2.")
    ] = None,
    max_requests: Annotated[int, typer.Option(help="Open at once. More are told to retry.")] = 64,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")] = False,
    **options: Any,
) -> None:
    """Serve a model through OpenAI's transcription and chat API, with a page to try it on."""
    if base and no_base:
        raise UsageError("--base and --no-base are in conflict. Leave one out.")

    def ready(server: dict[str, Any]) -> None:
        names, url = " and ".join(server["models"]), server["url"]
        text = f"Serving {names}. Try it at {url}/ and give OpenAI clients {url}/v1. Ctrl-C stops."
        emit(Output(server, text), as_json)

    limits = {"max_upload_mb": max_upload_mb, "max_minutes": max_minutes, "max_requests": max_requests}
    eartune.serve(model, ready=ready, host=host, port=port, base=base or not no_base, **limits, **options)
