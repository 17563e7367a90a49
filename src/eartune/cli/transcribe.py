"""The command `transcribe`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import eartune
from eartune.cli.command import ASKING, Model, Output, arguments, command
from eartune.core.errors import IncompleteError, UsageError, printable
from eartune.core.progress import logger


@command(*ASKING, "overwrite", "engine")
def transcribe(
    model: Model,
    audio: Annotated[list[Path], typer.Argument(help="Audio files, or folders of them.")],
    format: Annotated[str | None, typer.Option(help="txt, json, srt or vtt. With --out, several: txt,srt.")] = None,
    out: Annotated[Path | None, typer.Option(help="A folder to write to, or one file such as talk.srt.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")] = False,
    **options: Any,
) -> Output:
    """Print the text of recordings of any length: alone for one file, after each file's name for several."""
    given = arguments(locals())
    from eartune.results.transcripts import chosen_formats, render_transcript

    formats, alone = chosen_formats(format, out), len(audio) == 1 and not audio[0].is_dir()
    if not (out or as_json or formats in (["txt"], ["json"]) or (alone and len(formats) == 1)):
        raise UsageError("this makes several files. Give a folder for them with --out.")
    try:
        result = eartune.transcribe(**given)
    except IncompleteError as error:
        logger().error(f"Error: {error}")
        result = error.result
    entries = result["transcripts"]
    if out:
        lines = [printable(file) for entry in entries for file in entry["files"]]
    elif alone or formats != ["txt"]:
        lines = [render_transcript(entry, formats[0]).removesuffix("\n") for entry in entries]
    else:
        lines = [f"{printable(entry['audio_filepath'])}\t{' '.join(entry['text'].split())}" for entry in entries]
    return Output(result, "\n".join(lines), failed="failed" in result, verbatim=True)
