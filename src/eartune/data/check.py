"""Finds every bad row of a data set in one pass, decoding each clip once."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import xxhash

from eartune.audio.decode import stream_audio, unit_hint
from eartune.audio.files import SLACK_SECONDS
from eartune.core.errors import EartuneError, suggest
from eartune.core.files import StrPath
from eartune.core.records import SAMPLE_RATE, AudioRef, Example
from eartune.data.clips import distinct_clips, map_clips
from eartune.data.columns import Columns, missing_column
from eartune.data.formats.chat import AUDIO_MARK
from eartune.data.problems import bad_rows_error, count_of, line_ranges
from eartune.data.profile import profile, spelling_warnings
from eartune.data.read import read_source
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
) -> Checked:
    """Read and check a data set. Bad rows raise one error that names them all, unless `skip_bad`.

    `transcripts=False` says that `text` is an answer, which may be longer than its audio could hold.
    """
    checked = check_source(source, target_field, columns, transcripts)
    summary = checked.summary
    problems = [(problem["line"], problem["message"]) for problem in summary["problems"]]
    if problems and not (skip_bad and checked.examples):
        fix = "Correct them, or leave them out with --skip-bad." if checked.examples else "No good row is left."
        raise bad_rows_error(problems, summary["file"], fix)
    if not checked.examples:
        raise EartuneError("every row holds a scoring marker, so none is left.", summary["file"])
    if problems:
        summary["skipped_rows"] = len(problems)
        summary["warnings"].insert(0, _warning([line for line, _ in problems], "skipped as bad"))
    return checked


def check_source(
    source: StrPath, target_field: str | None, columns: Columns | None = None, transcripts: bool = True
) -> Checked:
    """Like `load_checked`, but bad rows are only listed in the summary."""
    reading = read_source(source, columns)
    if target_field and reading.examples:
        _require_field(reading.examples, target_field)
    sounds = dict(map_clips(_measure_audio, distinct_clips(reading.examples), "Checking audio"))
    checker = _RowChecker(sounds, target_field, transcripts)
    problems = reading.problems
    for example in reading.examples:
        try:
            checker.add(example)
        except EartuneError as error:
            problems.append((example.line, str(error)))
    summary = {
        "file": reading.file,
        **profile(checker.examples, [sum(counts) / SAMPLE_RATE for counts in checker.samples]),
        "duplicate_rows": len(checker.lines["duplicate"]) + len(checker.lines["conflict"]),
        "marker_rows": len(checker.lines["marker"]),
        "skipme_rows": reading.skipme_rows,
        "skipped_rows": 0,
        "problems": [{"line": line, "message": message} for line, message in sorted(problems)],
        "warnings": [_warning(lines, _WARNINGS[kind]) for kind, lines in checker.lines.items() if lines],
    }
    summary["warnings"] += spelling_warnings(checker.examples)
    return Checked(checker.examples, checker.samples, summary)


def has_scoring_marker(target: Any) -> bool:
    return isinstance(target, str) and _SCORING_MARKER.search(target) is not None


def _require_field(examples: list[Example], field: str) -> None:
    if not any(field in example.row for example in examples):
        names = field_names(examples)
        message = f"{missing_column('text', names)} If the target is no transcript, name it with --target-field."
        if field != "text":
            message = f"no row has the target field {field!r}. {suggest(field, names)}"
        raise EartuneError(message, examples[0].file)


def _measure_audio(clip: AudioRef) -> Sound:
    digest, samples, silent = xxhash.xxh3_128(), 0, True
    for block in stream_audio(clip):
        digest.update(block.tobytes())
        samples += len(block)
        silent = silent and not block.any()
    return Sound(samples, digest.intdigest(), silent)


def _warning(lines: list[int], description: str) -> str:
    more = ", ..." if len(lines) > _LINES_IN_WARNING else ""
    return f"{count_of(len(lines), 'row')} {description}: line {line_ranges(lines[:_LINES_IN_WARNING])}{more}."


class _RowChecker:
    """Gathers the good rows, and the lines that deserve each kind of warning."""

    def __init__(self, sounds: dict[AudioRef, Sound | EartuneError], field: str | None, transcripts: bool) -> None:
        self.examples: list[Example] = []
        self.samples: list[tuple[int, ...]] = []
        self.lines: dict[str, list[int]] = {kind: [] for kind in _WARNINGS}
        self._sounds, self._field, self._transcripts = sounds, field, transcripts and field == "text"
        self._first_targets: dict[tuple[Any, ...], Any] = {}

    def add(self, example: Example) -> None:
        target = example.row.get(self._field or "text")
        if has_scoring_marker(target):
            self.lines["marker"].append(example.line)
            return
        samples, digests, silent = zip(*map(self._sound, example.audio), strict=True)
        seconds = sum(samples) / SAMPLE_RATE
        _check_declared_duration(example, seconds)
        if self._field and target is None:
            raise EartuneError(f'the label is missing: {self._field} is absent or null. For silence, write "".')
        marks = (example.prompt or "").count(AUDIO_MARK)
        if marks and marks != len(samples):
            raise EartuneError(f"the prompt has {marks} {AUDIO_MARK} marks for {len(samples)} clips. Write one each.")
        if self._transcripts:
            self._check_text_length(example, seconds)
        key = (digests, example.prompt)
        if key in self._first_targets:
            self.lines["duplicate" if self._first_targets[key] == target else "conflict"].append(example.line)
        else:
            self._first_targets[key] = target
        if example.row.get("id", example.id) != example.id:
            self.lines["repeated_id"].append(example.line)
        empty = isinstance(target, str) and not target.strip()
        if self._field and (empty or all(silent)):
            self.lines["empty" if empty else "silent"].append(example.line)
        if isinstance(target, str) and _CONTROL_CHARACTER.search(target):
            self.lines["control"].append(example.line)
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
        # A row with a prompt of its own may ask for more than a transcript.
        if example.prompt or "answers" in example.row:
            self.lines["long_text"].append(example.line)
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
