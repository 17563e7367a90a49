"""The command `synth`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import eartune
from eartune.cli.command import Output, arguments, command
from eartune.core.errors import UsageError
from eartune.data.problems import count_of


def _text(help: str, *names: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Text")


def _speech(help: str, *names: str) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Speech")


@command("columns", "seed")
def synth(
    out: Annotated[
        Path, typer.Option(help="The folder for manifest.json and its audio. Repeat the command to resume.")
    ],
    texts: Annotated[list[Path] | None, _text("Sentences: one on each line, or a table with `text`.")] = None,
    terms: Annotated[list[Path] | None, _text("Terms to cover: one on each line, or a table with `term`.")] = None,
    templates: Annotated[list[Path] | None, _text("Lines such as: Take {1..4} {term} tablets.")] = None,
    llm: Annotated[str | None, _text("An LLM to write sentences: a folder, a Hub name or a served model.")] = None,
    llm_url: Annotated[str | None, _text("The OpenAI-compatible server of --llm.")] = None,
    examples: Annotated[list[Path] | None, _text("Sentences whose style the LLM follows.")] = None,
    topic: Annotated[str | None, _text("The setting, in a few words, for the LLM.")] = None,
    per_term: Annotated[int, _text("How often each term is said.")] = 8,
    count: Annotated[int | None, _text("Make lines until there are this many. Default: 200 more, if no terms.")] = None,
    exclude: Annotated[list[str] | None, _text("Dev or test data. Lines that overlap it are left out.")] = None,
    pronunciations: Annotated[list[Path] | None, _text("Lines such as: Xeljanz = zel jans")] = None,
    text_only: Annotated[bool, _text("Stop at texts.jsonl.", "--text-only")] = False,
    voices: Annotated[
        list[str] | None,
        _speech("en_US-john-medium, FILE.onnx, kokoro:af_heart or endpoint:MODEL:VOICE. Repeatable.", "--voice"),
    ] = None,
    voice_url: Annotated[str | None, _speech("The OpenAI-compatible server of the endpoint voices.")] = None,
    voice_licence: Annotated[str | None, _speech("Recorded for voices that state no licence.")] = None,
    language: Annotated[str | None, _speech("Default: the voices' own.")] = None,
    takes: Annotated[int, _speech("Clips for each line.")] = 1,
    clean: Annotated[bool, _speech("Turn off each variation that is not given.", "--clean")] = False,
    speed: Annotated[str | None, _speech("A factor or a range. Default: 0.85:1.2.")] = None,
    pitch: Annotated[str | None, _speech("A factor or a range. Default: 0.88:1.14.")] = None,
    noise: Annotated[float | None, _speech("The share of clips with noise. Default: 0.5.")] = None,
    reverb: Annotated[float | None, _speech("The share with reverberation. Default: 0.3.")] = None,
    telephone: Annotated[float | None, _speech("The share in telephone band. Default: 0.15.")] = None,
    round_trip: Annotated[str | None, _speech("A recogniser. Clips that it finds garbled are spoken again.")] = None,
    workers: Annotated[int | None, _speech("Clips at once. Default: one for each core, or 4 for a server.")] = None,
    api_key_env: Annotated[str | None, typer.Option(help="The environment variable with the server's key.")] = None,
    **options: Any,
) -> Output:
    """Make synthetic training speech from sentences, terms, templates or an LLM."""
    options = arguments(locals() | {"speed": _range("--speed", speed), "pitch": _range("--pitch", pitch)})
    result = eartune.synth(**options)
    return Output(result, "\n".join(_summary_lines(result)))


def _range(option: str, written: str | None) -> tuple[float, float] | None:
    if written is None:
        return None
    low, _, high = written.partition(":")
    try:
        return float(low), float(high or low)
    except ValueError:
        raise UsageError(f"{option} takes a factor or a range, such as 0.9:1.1, not {written!r}.") from None


def _summary_lines(result: dict[str, Any]) -> Iterator[str]:
    from eartune.synthesis.sentences import reasons

    left_out = f" (left out: {reasons(result['left_out'])})" if result["left_out"] else ""
    yield f"{count_of(result['lines'], 'different line')} in {result['texts']}{left_out}"
    if terms := result["terms"]:
        covered = f"{terms['unique'] - len(terms['short']):,} of {count_of(terms['unique'], 'unique term')}"
        yield f"{covered} come at least {count_of(terms['per_term'], 'time')}"
    if "manifest" in result:
        rejected = f" (attempts rejected: {reasons(result['rejected'])})" if result["rejected"] else ""
        clips = f"{count_of(result['rows'], 'synthetic clip')}, {result['seconds'] / 60:,.1f} min"
        yield f"{clips}, in {result['manifest']}{rejected}"
        yield from (f"  {each['rows']:,} by {each['name']}, licence: {each['licence']}" for each in result["voices"])
