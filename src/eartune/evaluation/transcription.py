"""Transcribes many recordings: it goes on past a bad one, and resumes. Torch is imported only if there is work."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from eartune.audio.decode import stream_audio
from eartune.checkpoint.source import model_fingerprint, spare_models
from eartune.core.errors import EartuneError, IncompleteError, printable
from eartune.core.files import atomic
from eartune.core.fingerprint import file_fingerprint, fingerprint
from eartune.core.outputs import claim_files
from eartune.core.progress import progress, say, warn
from eartune.core.records import SAMPLE_RATE, AudioRef, Prediction, Request
from eartune.data.clips import map_clips
from eartune.data.problems import count_of
from eartune.evaluation.files import prediction_settings
from eartune.recipe.schema import Recipe
from eartune.results.store import PredictionLog
from eartune.results.transcripts import log_file, render_transcript, transcript_entry, transcript_files
from eartune.tasks.task import Task


@dataclass
class _Recording:
    file: Path
    # Within the folder that was given.
    name: Path
    request: Request
    seconds: float = 0.0
    targets: list[Path] = field(default_factory=list)
    answer: Prediction | None = None
    problem: str | None = None


class Transcription:
    """`found` has each file with its name. `asked` is the request, without its audio."""

    def __init__(self, found: list[tuple[Path, Path]], model: Path, recipe: Recipe, task: Task, asked: Request) -> None:
        self._model, self._recipe, self._task, self._timed = model, recipe, task, asked.timed
        self._log: PredictionLog | None = None
        self._recordings = [
            _Recording(file, name, replace(asked, id=str(index), audio=(AudioRef(str(file.resolve())),)))
            for index, (file, name) in enumerate(found)
        ]

    def write_to(self, out: Path, formats: list[str], overwrite: bool) -> None:
        """Claim the files. One that holds what this job wrote before a stop is not in the way."""
        targets = transcript_files([each.name for each in self._recordings], formats, out)
        job = fingerprint(model_fingerprint(self._model), prediction_settings(self._recipe), formats)
        self._log = PredictionLog(log_file(out, job))
        done = self._log.recover()
        for each, own in zip(self._recordings, targets, strict=True):
            each.targets = own
            # Checking the audio will say why a file cannot be read.
            with suppress(OSError):
                if each.file.is_file():
                    content = fingerprint(each.name, file_fingerprint(each.file))
                    each.request, each.answer = replace(each.request, id=content), done.get(content)
        # What was written for these depends on their length. The rest wait, so that a refusal comes at once.
        _check_audio([each for each in self._recordings if each.answer])
        to_write = [target for each in self._recordings for target in self._unwritten(each)]
        spare_models(to_write, [self._model])
        claim_files(to_write, overwrite, (each.file for each in self._recordings))
        if resumed := sum(bool(each.answer) for each in self._recordings):
            say(f"Resuming, with {count_of(resumed, 'recording')} done.")

    def run(self) -> dict[str, Any]:
        _check_audio([each for each in self._recordings if not each.answer])
        if any(not each.problem for each in self._recordings):
            with self._log.appending() if self._log else nullcontext():
                for each in self._recordings:
                    self._write(each)
                # Each is written as soon as it is done, so that a stop loses little.
                for each in self._decode():
                    if self._log and each.answer:
                        self._log.append(each.answer)
                    self._write(each)
        result = {"transcripts": [self._finish(each, each.answer) for each in self._recordings if each.answer]}
        if bad := [each for each in self._recordings if each.problem]:
            raise self._failure(bad, result)
        if self._log:
            # A job on other recordings may share the log.
            self._log.forget({each.request.id for each in self._recordings})
        return result

    def _decode(self) -> Iterator[_Recording]:
        if not (waiting := {each.request.id: each for each in self._recordings if not (each.answer or each.problem)}):
            return
        from eartune.evaluation.predict import Predictor

        with Predictor.load(self._model, self._recipe, self._task).open() as decoder:
            for each in waiting.values():
                try:
                    decoder.split(each.request)
                except EartuneError as error:
                    # One that names no file is about the settings, and so about every recording.
                    if not error.file:
                        raise
                    each.problem = error.message.removeprefix(f"row {each.request.id}: ")
            fit = [each for each in waiting.values() if not each.problem]
            with progress("Seconds transcribed", round(sum(each.seconds for each in fit))) as decoder.on_progress:
                for answer in decoder.generate([each.request for each in fit]):
                    waiting[answer.id].answer = answer
                    yield waiting[answer.id]

    def _content(self, recording: _Recording, answer: Prediction, target: Path) -> bytes:
        entry = transcript_entry(recording.file, recording.seconds, answer, self._timed)
        return render_transcript(entry, target.suffix[1:].lower()).encode()

    def _unwritten(self, recording: _Recording) -> list[Path]:
        answer = recording.answer
        return [
            target
            for target in recording.targets
            if not (answer and target.is_file() and target.read_bytes() == self._content(recording, answer, target))
        ]

    def _write(self, recording: _Recording) -> None:
        if recording.answer:
            for target in self._unwritten(recording):
                with atomic(target) as scratch:
                    scratch.write_bytes(self._content(recording, recording.answer, target))

    def _finish(self, recording: _Recording, answer: Prediction) -> dict[str, Any]:
        if answer.finish_reason == "length":
            cause = f"the text reached the length cap after {answer.capped_at or 0:.0f} s."
            warn(f"{printable(recording.file)}: {cause} The model may have looped.")
        entry = transcript_entry(recording.file, recording.seconds, answer, self._timed)
        return entry | ({"files": list(map(str, recording.targets))} if self._log else {})

    def _failure(self, bad: list[_Recording], result: dict[str, Any]) -> EartuneError:
        if len(self._recordings) == 1:
            return EartuneError(str(bad[0].problem), bad[0].file)
        failed = [{"audio_filepath": str(each.file), "error": each.problem} for each in bad]
        lines = "".join(f"\n  {printable(each.file)}: {each.problem}" for each in bad)
        again = " Mend or remove them, and the same command does only what is left." if self._log else ""
        summary = f"{len(bad):,} of {len(self._recordings):,} recordings could not be transcribed.{again}"
        return IncompleteError(summary + lines, result | {"failed": failed})


def _check_audio(recordings: list[_Recording]) -> None:
    """Give each its length, or its problem."""
    if not (clips := [each.request.audio[0] for each in recordings]):
        return
    for each, (_, samples) in zip(recordings, map_clips(_read_through, clips, "Checking audio"), strict=True):
        if isinstance(samples, EartuneError):
            each.problem = samples.message
        else:
            each.seconds = samples / SAMPLE_RATE


def _read_through(clip: AudioRef) -> int:
    """Damage may lie anywhere, and would stop the recordings that are decoded together with this one."""
    return sum(map(len, stream_audio(clip)))
