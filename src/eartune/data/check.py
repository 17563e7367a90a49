"""Finds every bad row of a data set in one pass, decoding each clip once."""

import re
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import xxhash

from eartune.audio.decode import stream_audio, unit_hint
from eartune.audio.files import SLACK_SECONDS
from eartune.core.errors import EartuneError, suggest
from eartune.core.files import StrPath
from eartune.core.records import SAMPLE_RATE, AudioRef, Example
from eartune.data.clips import distinct_clips, map_clips
from eartune.data.columns import Columns, missing_column
from eartune.data.fields import refuse_spreadsheet_error, require_transcript
from eartune.data.formats.chat import AUDIO_MARK
from eartune.data.problems import bad_rows_error, count_of, line_ranges
from eartune.data.profile import preview, profile, spelling_warnings
from eartune.data.read import Reading, read_source
from eartune.data.select import field_names

# The audio of such a row holds speech that its text does not, so it can be neither taught nor scored.
_SCORING_MARKER = re.compile(r"IGNORE_TIME_SEGMENT_IN_SCORING|<unk>|\(\(.{0,200}?\)\)", re.IGNORECASE)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f\ufffd]")
# Fast speech is about 25 characters a second.
_MOST_CHARACTERS_IN_SECOND, _SPARE_CHARACTERS = 40, 30
_LINES_IN_WARNING = 10

_WARNINGS = {
    "marker": "dropped for a scoring marker, such as <unk> or ((...))",
    "duplicate": "with the audio and prompt of an earlier row",
    "conflict": "with the audio and prompt of an earlier row, but another target",
    "repeated_id": "with the id of an earlier row",
    "silent": "whose audio is digital silence, though the target is not empty",
    "empty": "with an empty target",
    "control": "with a control or replacement character in the target",
    "long_text": "with more text than could be spoken in the audio",
}


@dataclass(frozen=True)
class Checked:
    """The good rows, the decoded length of each of their clips, and what `data check --json` prints."""

    examples: list[Example]
    samples: list[tuple[int, ...]]
    summary: dict[str, Any]

    @property
    def clip_lengths(self) -> dict[AudioRef, int]:
        rows = zip(self.examples, self.samples, strict=True)
        return {clip: count for example, counts in rows for clip, count in zip(example.audio, counts, strict=True)}


class Sound(NamedTuple):
    samples: int
    digest: int
    silent: bool


def load_checked(
    source: StrPath,
    *,
    target_field: str | None = "text",
    columns: Columns | None = None,
    skip_bad: bool = False,
    transcripts: bool = True,
    folder_as_text: bool = False,
    every_split: bool = False,
) -> Checked:
    """Read and check a data set. Bad rows raise one error that names them all, unless `skip_bad`.

    `transcripts=False` says that `text` is an answer, which may be longer than its audio could hold.
    `folder_as_text` lets a label that is a folder's name serve as `text` too, for a task whose answers are not prose.
    """
    checked = _check(read_source(source, columns, every_split), target_field, transcripts, folder_as_text)
    summary = checked.summary
    problems = [(problem["line"], problem["message"]) for problem in summary["problems"]]
    if problems and not (skip_bad and checked.examples):
        fix = "Correct them, or leave them out with --skip-bad." if checked.examples else "No good row is left."
        raise bad_rows_error(problems, summary["file"], fix)
    if not checked.examples:
        raise EartuneError("every row holds a scoring marker, so none is left.", summary["file"])
    if problems:
        summary["skipped_rows"] = len(problems)
        lines = _lines([line for line, _ in problems])
        summary["warnings"].insert(0, f"{count_of(len(problems), 'row')} skipped as bad: {lines}.")
    return checked


def check_source(source: StrPath, target_field: str | None, columns: Columns | None = None) -> Checked:
    """Like `load_checked`, but bad rows are only listed in the summary, and no split need be chosen."""
    return _check(read_source(source, columns, every_split=True), target_field)


def _check(
    reading: Reading, target_field: str | None, transcripts: bool = True, folder_as_text: bool = False
) -> Checked:
    if reading.labelled_by_folder and folder_as_text:
        for example in reading.examples:
            example.row["text"] = example.row.get("label")
    if target_field and reading.examples:
        _require_field(reading, target_field)
    sounds = dict(map_clips(_measure_audio, distinct_clips(reading.examples), "Checking audio"))
    checker = _RowChecker(sounds, target_field, transcripts)
    for example in reading.examples:
        try:
            checker.add(example)
        except EartuneError as error:
            reading.add_problem(example.file, example.line, error)
    seconds = [sum(counts) / SAMPLE_RATE for counts in checker.samples]
    warnings = [_warning(rows, _WARNINGS[kind], reading.file) for kind, rows in checker.flagged.items() if rows]
    summary = {
        "file": reading.file,
        **profile(checker.examples, seconds),
        **preview(checker.examples, seconds, target_field),
        "duplicate_rows": len(checker.flagged["duplicate"]) + len(checker.flagged["conflict"]),
        "marker_rows": len(checker.flagged["marker"]),
        "skipme_rows": reading.skipme_rows,
        "skipped_rows": 0,
        "unread_files": reading.unread_files,
        "problems": [{"line": line, "message": message} for line, message in sorted(reading.problems)],
        "notes": reading.notes,
        "warnings": [*reading.warnings, *warnings, *spelling_warnings(checker.examples)],
    }
    return Checked(checker.examples, checker.samples, summary)


def has_scoring_marker(target: Any) -> bool:
    return isinstance(target, str) and _SCORING_MARKER.search(target) is not None


def _require_field(reading: Reading, field: str) -> None:
    if any(field in example.row for example in reading.examples):
        return
    names = field_names(reading.examples)
    if field != "text":
        message = f"no row has the target field {field!r}. {suggest(field, names)}"
    elif reading.labelled_by_folder:
        message = (
            "there are no transcripts here, and a folder's name is not one. Put a .txt beside each clip. If the "
            "folders are labels, pass --task classification, or to `data check`, --target-field label."
        )
    elif names == ["audio_filepath"]:
        message = "there is audio here, but no text. Give a table of audio and text, or put a .txt beside each clip."
    else:
        message = f"{missing_column('text', names)} If the target is no transcript, name it with --target-field."
    raise EartuneError(" ".join([message, *reading.warnings]), reading.file)


def _measure_audio(clip: AudioRef) -> Sound:
    digest, samples, silent = xxhash.xxh3_128(), 0, True
    for block in stream_audio(clip):
        digest.update(block.tobytes())
        samples += len(block)
        silent = silent and not block.any()
    return Sound(samples, digest.intdigest(), silent)


def _warning(examples: list[Example], description: str, source: str) -> str:
    by_file = groupby(examples, lambda example: "" if example.file == source else f"{example.file}, ")
    places = [file + _lines([example.line for example in own]) for file, own in by_file]
    return f"{count_of(len(examples), 'row')} {description}: {'; '.join(places)}."


def _lines(lines: list[int]) -> str:
    lines = list(dict.fromkeys(lines))
    return f"line {line_ranges(lines[:_LINES_IN_WARNING])}" + (", ..." if len(lines) > _LINES_IN_WARNING else "")


class _RowChecker:
    """Gathers the good rows, and the rows that deserve each kind of warning."""

    def __init__(self, sounds: dict[AudioRef, Sound | EartuneError], field: str | None, transcripts: bool) -> None:
        self.examples: list[Example] = []
        self.samples: list[tuple[int, ...]] = []
        self.flagged: dict[str, list[Example]] = {kind: [] for kind in _WARNINGS}
        self._sounds, self._field, self._transcripts = sounds, field, transcripts and field == "text"
        self._first_targets: dict[tuple[Any, ...], Any] = {}

    def add(self, example: Example) -> None:
        target = example.row.get(self._field or "text")
        if has_scoring_marker(target):
            self.flagged["marker"].append(example)
            return
        samples, digests, silent = zip(*map(self._sound, example.audio), strict=True)
        seconds = sum(samples) / SAMPLE_RATE
        _check_declared_duration(example, seconds)
        if self._field and target is None:
            raise EartuneError(f'the label is missing: {self._field} is absent or null. For silence, write "".')
        refuse_spreadsheet_error(self._field or "text", target)
        marks = (example.prompt or "").count(AUDIO_MARK)
        if marks and marks != len(samples):
            raise EartuneError(f"the prompt has {marks} {AUDIO_MARK} marks for {len(samples)} clips. Write one each.")
        if self._transcripts:
            # A row with a prompt of its own may ask for more than a transcript.
            if not example.prompt:
                require_transcript(example.row["text"])
            self._check_text_length(example, seconds)
        key = (digests, example.prompt)
        if key in self._first_targets:
            self.flagged["duplicate" if self._first_targets[key] == target else "conflict"].append(example)
        else:
            self._first_targets[key] = target
        if example.row.get("id", example.id) != example.id:
            self.flagged["repeated_id"].append(example)
        empty = isinstance(target, str) and not target.strip()
        if self._field and (empty or all(silent)):
            self.flagged["empty" if empty else "silent"].append(example)
        if isinstance(target, str) and _CONTROL_CHARACTER.search(target):
            self.flagged["control"].append(example)
        self.examples.append(example)
        self.samples.append(samples)

    def _sound(self, clip: AudioRef) -> Sound:
        sound = self._sounds[clip]
        if isinstance(sound, EartuneError):
            raise EartuneError(sound.message, sound.file)
        return sound

    def _check_text_length(self, example: Example, seconds: float) -> None:
        length = len(example.row["text"])
        if length <= _MOST_CHARACTERS_IN_SECOND * seconds + _SPARE_CHARACTERS:
            return
        if example.prompt or "answers" in example.row:
            self.flagged["long_text"].append(example)
        else:
            raise EartuneError(
                f"the text is too long for its audio: {length} characters in {seconds:.2f} s. "
                "Check that the text and the clip belong together."
            )


def _check_declared_duration(example: Example, seconds: float) -> None:
    declared = example.row.get("duration")
    if not declared or "offset" in example.row or abs(declared - seconds) <= max(SLACK_SECONDS, 0.05 * seconds):
        return
    too_short = 'Correct it, or add "offset": 0 to use only the start.'
    fix = unit_hint(declared, seconds) if declared > seconds else too_short
    raise EartuneError(f"the duration is given as {declared:g}, but the audio lasts {seconds:.2f} s. {fix}")
