"""How every verb prints its result."""

import sys
from typing import Annotated, Any

import typer

from eartune.core.files import json_line

JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout and nothing else.")]


def emit(result: Any, text: str, as_json: bool) -> None:
    sys.stdout.write(json_line(result).decode() if as_json else f"{text}\n")
