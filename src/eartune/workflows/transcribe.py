"""Audio files to text and subtitles."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from eartune.audio.decode import count_samples
from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import locate
from eartune.core.errors import UsageError
from eartune.core.files import StrPath, atomic, listed
from eartune.core.progress import progress, warn
from eartune.core.records import SAMPLE_RATE, AudioRef, Prediction, Segment
from eartune.evaluation.engine import identify_engine
from eartune.recipe.asking import as_trained, default_request
from eartune.recipe.load import Options, recipe_from_options
from eartune.results.transcripts import audio_files, chosen_formats, claim_transcripts, render_transcript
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

    Any format but txt adds "segments" to each. `out` is a folder for the transcripts, or one file such as talk.srt.
    """
    found = [each for path in listed(audio) for each in audio_files(Path(path))]
    formats = chosen_formats(format, out)
    targets = (
        claim_transcripts([name for _, name in found], formats, Path(out), overwrite) if out else [[] for _ in found]
    )
    clips = [AudioRef(str(file.resolve())) for file, _ in found]
    seconds = [count_samples(clip) / SAMPLE_RATE for clip in clips]
    recipe, task = as_trained(recipe_from_options(options), ModelInfo.load(folder := locate(model)))
    identify_engine(recipe, task)
    if not task.running_text and SUBTITLES.keys() & formats:
        raise UsageError(f"a {task.name} model writes no subtitles. Use --format txt or json.")
    asked, transcripts = replace(default_request(recipe, task), timed=formats != ["txt"]), {}
    requests = [replace(asked, id=str(index), audio=(clip,)) for index, clip in enumerate(clips)]

    from eartune.evaluation.predict import Predictor

    with (
        Predictor.load(folder, recipe, task).open() as decoder,
        progress("Seconds transcribed", round(sum(seconds))) as advance,
    ):
        decoder.on_progress = advance
        # Each is written as soon as it is done, so that a stop loses little.
        for answer in decoder.generate(requests):
            index = int(answer.id)
            entry = _entry(found[index][0], seconds[index], answer, asked.timed)
            for target in targets[index]:
                with atomic(target) as scratch:
                    scratch.write_bytes(render_transcript(entry, target.suffix[1:].lower()).encode())
            transcripts[index] = entry | ({"files": list(map(str, targets[index]))} if out else {})
    return {"transcripts": [transcripts[index] for index in range(len(found))]}


def _entry(file: Path, seconds: float, answer: Prediction, timed: bool) -> dict[str, Any]:
    if answer.finish_reason == "length":
        warn(f"{file}: the text reached the length cap after {answer.capped_at or 0:.0f} s. The model may have looped.")
    entry = {
        "audio_filepath": str(file),
        "duration": seconds,
        "text": answer.text,
        "finish_reason": answer.finish_reason,
    }
    # A label is about the whole recording.
    whole = [Segment(start=0.0, end=seconds, text=answer.text)] if answer.text else []
    return entry | ({"segments": answer.segments or whole} if timed else {})
