"""Audio files to text."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from eartune.audio.decode import AUDIO_SUFFIXES, count_samples
from eartune.core.errors import EartuneError
from eartune.core.files import StrPath
from eartune.core.progress import say, track
from eartune.core.records import SAMPLE_RATE, AudioRef, Request
from eartune.models.source import Card, locate
from eartune.recipe.load import load_recipe
from eartune.workflows.decoding import as_trained, make_engine


def transcribe(
    model: StrPath,
    audio: StrPath | Sequence[StrPath],
    *,
    prompt: str | None = None,
    language: str | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """One entry under "transcripts" for each file, in the order given. Folders are searched for audio."""
    paths = [audio] if isinstance(audio, str | os.PathLike) else audio
    files = [file for path in paths for file in _audio_files(Path(path))]
    clips = [AudioRef(str(file.resolve())) for file in files]
    seconds = [count_samples(clip) / SAMPLE_RATE for clip in clips]
    folder = locate(model)
    recipe, task = as_trained(load_recipe(None, {"prompt": prompt, "language": language}, settings), Card.load(folder))
    asked = task.default_prompt([]) if recipe.prompt is None else recipe.prompt

    from eartune.models.loading import load_model

    engine = make_engine(load_model(folder, recipe), recipe, task)
    requests = [
        Request(str(index), (clip,), asked, recipe.system_prompt, recipe.language) for index, clip in enumerate(clips)
    ]
    answers = {int(answer.id): answer for answer in track(engine.generate(requests), "Transcribing", len(requests))}
    transcripts = []
    for index, file in enumerate(files):
        answer = answers[index]
        if answer.finish_reason == "length":
            say(f"Warning: {file}: the text reached the length cap. The model may have looped.")
        entry = {"audio_filepath": str(file), "duration": seconds[index]}
        transcripts.append(entry | {"text": answer.text, "finish_reason": answer.finish_reason})
    return {"transcripts": transcripts}


def _audio_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = (file for file in path.rglob("*") if file.suffix.lower() in AUDIO_SUFFIXES and file.is_file())
    # Hidden files are not recordings: macOS leaves a "._" twin beside each file that it copies.
    if files := sorted(file for file in found if not file.name.startswith(".")):
        return files
    raise EartuneError(f"there is no audio in this folder. It looks for {', '.join(sorted(AUDIO_SUFFIXES))}.", path)
