"""Audio files to text and subtitles."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import locate
from eartune.core.errors import UsageError
from eartune.core.files import StrPath, listed
from eartune.evaluation.engine import identify_engine
from eartune.evaluation.transcription import Transcription
from eartune.recipe.asking import as_trained, default_request
from eartune.recipe.load import Options, recipe_from_options
from eartune.results.transcripts import audio_files, chosen_formats
from eartune.text.subtitles import SUBTITLES


def transcribe(
    model: StrPath,
    audio: StrPath | Sequence[StrPath],
    *,
    format: str | Sequence[str] | None = None,
    out: StrPath | None = None,
    overwrite: bool = False,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """One entry under "transcripts" for each file, in the order given. Folders are searched for audio.

    Any format but txt adds "segments" to each. `out` is a folder for the transcripts, or one file such as talk.srt,
    and with it the same call again resumes. A bad file stops no other: the error comes last, and has their `result`.
    """
    found = [each for path in listed(audio) for each in audio_files(Path(path))]
    formats = chosen_formats(format, out)
    recipe, task = as_trained(recipe_from_options(options), ModelInfo.load(folder := locate(model)))
    identify_engine(recipe, task)
    if not task.running_text and SUBTITLES.keys() & formats:
        raise UsageError(f"a {task.name} model writes no subtitles. Use --format txt or json.")
    job = Transcription(found, folder, recipe, task, replace(default_request(recipe, task), timed=formats != ["txt"]))
    if out:
        job.write_to(Path(out), formats, overwrite)
    return job.run()
