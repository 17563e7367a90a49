"""Turns a verb's function into a command: adds the options that verbs share, and prints the result."""

import inspect
import logging
import sys
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

import eartune
from eartune.core.errors import UsageError, printable_lines
from eartune.core.files import json_line
from eartune.core.progress import logger
from eartune.data.columns import by_field

Model = Annotated[str, typer.Option(help="A model folder, a run folder or a Hub name.")]
RunFolder = Annotated[Path, typer.Option(help="The run folder. Repeat the command to resume it.")]

# Groups of shared options, for `command`.
ASKING = ("prompt", "language", "settings")
READING = ("task", "target_field", "normalizer", "columns", "skip_bad")
# Options that take NAME=VALUE, with an example.
_PAIRS = {
    "settings": ("--set", "lora.rank=16"),
    "columns": ("--column", "text=sentence"),
    "synonyms": ("--synonym", "furious=anger"),
    "styles": ("--style", "numbers=digits"),
}


class Output(NamedTuple):
    """What `--json` prints, what is printed without it, and whether the exit status is 1."""

    result: Mapping[str, Any]
    text: str
    failed: bool = False
    # For a file's content, in which an escape would be a change.
    verbatim: bool = False


Verb = Callable[..., Output | None]


def _shared_options(
    *,
    task: Annotated[
        str | None, typer.Option(help="Default: the task that the model was tuned for, or else asr.")
    ] = None,
    target_field: Annotated[str | None, typer.Option(help="The field of the reference. Default: the task's.")] = None,
    prompt: Annotated[str | None, typer.Option(help="For rows with no `context` of their own.")] = None,
    language: Annotated[str | None, typer.Option(help="For rows with no `lang` of their own, such as en.")] = None,
    normalizer: Annotated[str | None, typer.Option(help="default, none, english, basic or leaderboard.")] = None,
    engine: Annotated[str | None, typer.Option(help="builtin (the default) or vllm.")] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Default: from the amount of data.")] = None,
    seed: Annotated[int | None, typer.Option(help="The same seed gives the same result. Default: 0.")] = None,
    columns: Annotated[
        list[str] | None, typer.Option("--column", metavar="FIELD=COLUMN", help="Such as text=sentence. Repeatable.")
    ] = None,
    skip_bad: Annotated[bool, typer.Option("--skip-bad", help="Leave bad rows out, and count them.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")] = False,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A setting. Repeatable.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout and nothing else.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="Print no progress, only warnings and the result.")] = False,
) -> None:
    """Only its signature is used."""


def command(
    *shared: str, like: Callable[..., None] | None = None, describe: Callable[[Any], str] | None = None, group: str = ""
) -> Callable[[Verb], Callable[..., None]]:
    """Adds the `shared` options, and those of the command that it is `like`, to the verb's own.

    With `describe`, the verb only declares its options. They go to the Python function of the same name, after the
    `group`'s, and `describe` turns the result into text. Any other verb gets the added options as `**options`.
    """

    def wrap(verb: Verb) -> Callable[..., None]:
        own = {name: each for name, each in inspect.signature(verb).parameters.items() if name != "options"}
        known = inspect.signature(_shared_options).parameters
        added = {name: known[name] for name in (*shared, "as_json", "quiet")}
        parameters = own | (dict(inspect.signature(like).parameters) if like else {}) | added | own

        @wraps(verb)
        def run(quiet: bool, **values: Any) -> None:
            logger().setLevel(logging.WARNING if quiet else logging.INFO)
            given = arguments(values := _parsed(values))
            if describe:
                result = getattr(eartune, f"{group}_{verb.__name__}".lstrip("_"))(**given)
                output: Output | None = Output(result, describe(result), failed=result.get("passed") is False)
            else:
                output = verb(**given | {name: values[name] for name in own})
            if output:
                emit(output, values["as_json"])
                if output.failed:
                    raise typer.Exit(1)

        signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in parameters.values()])
        run.__signature__ = signature  # type: ignore[attr-defined]
        return run

    return wrap


def arguments(variables: dict[str, Any]) -> dict[str, Any]:
    """A verb's `locals()` as keywords for its Python function. What was left out gets that function's default."""
    given = {name: value for name, value in variables.items() if value is not None and name != "as_json"}
    return given.pop("options", {}) | given


def emit(output: Output, as_json: bool) -> None:
    # UTF-8 like every file that eartune writes, because the locale's encoding may lack a transcript's letters.
    text = output.text if output.verbatim else printable_lines(output.text)
    sys.stdout.buffer.write(json_line(output.result) if as_json else f"{text}\n".encode())
    sys.stdout.flush()


def parse_pairs(option: str, given: list[str] | None, example: str) -> dict[str, str]:
    if wrong := [pair for pair in given or () if "=" not in pair or not pair.partition("=")[0].strip()]:
        raise UsageError(f"{option} takes a name and a value, such as {example}, not {wrong[0]!r}.")
    return {name.strip(): value for name, _, value in (pair.partition("=") for pair in given or ())}


def _parsed(values: dict[str, Any]) -> dict[str, Any]:
    for name, (option, example) in _PAIRS.items():
        if values.get(name):
            pairs = parse_pairs(option, values[name], example)
            # A setting may be a prompt, whose spaces count.
            values[name] = pairs if name == "settings" else {key: value.strip() for key, value in pairs.items()}
    # Columns are in fingerprints, where `audio` and `audio_filepath` must be one setting.
    return values | {"columns": by_field(values["columns"])} if values.get("columns") else values
