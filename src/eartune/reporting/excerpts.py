"""The rows that the page shows: their words, aligned, and their audio."""

from dataclasses import dataclass
from itertools import groupby

from eartune.core.errors import EartuneError
from eartune.core.records import Example
from eartune.data.read import read_examples
from eartune.reporting.clips import AudioEmbedder, Clip
from eartune.results import wording
from eartune.results.report import Report
from eartune.results.types import RowChange
from eartune.runs.run import Run
from eartune.tasks.registry import TASKS
from eartune.text.align import Step, align_tokens, align_words

MOST_WORDS = 400


@dataclass(frozen=True)
class Answer:
    """The start of one model's output."""

    steps: list[Step]
    words_left_out: int


@dataclass(frozen=True)
class Excerpt:
    entry: RowChange
    prompt: str | None
    baseline: Answer
    tuned: Answer
    cut_off: bool
    clips: list[Clip]


def excerpts(run: Run, report: Report) -> dict[str, dict[str, list[Excerpt]]]:
    """For each split, its improved, damaged and worst rows."""
    embedder = AudioEmbedder()
    shown: dict[str, dict[str, list[Excerpt]]] = {}
    for split, change in wording.comparisons(report).items():
        examples = _predicted_examples(run, split)
        # Only a transcript has one right word for each place.
        normalizer = change["tuned"]["normalizer"] if TASKS[report["task"]].transcribes else None
        shown[split] = {
            group: [_excerpt(entry, examples.get(entry["index"]), normalizer, embedder) for entry in entries]
            for group, entries in change["rows"].items()
        }
    return shown


def _predicted_examples(run: Run, split: str) -> dict[int, Example]:
    try:
        return dict(enumerate(read_examples(run.predictions_file(split, "tuned"))))
    except (EartuneError, OSError):
        # The texts are in the report itself, so only the audio is lost, and each row says so.
        return {}


def _excerpt(entry: RowChange, example: Example | None, normalizer: str | None, embedder: AudioEmbedder) -> Excerpt:
    lost = Clip(note="Audio missing: this row cannot be read from the run's predictions folder.")
    return Excerpt(
        entry=entry,
        prompt=example.prompt if example else None,
        baseline=_answer(entry["reference"], entry["baseline"], normalizer),
        tuned=_answer(entry["reference"], entry["tuned"], normalizer),
        cut_off=example is not None and example.row.get("finish_reason") == "length",
        clips=[embedder.embed(audio) for audio in example.audio] if example else [lost],
    )


def _answer(reference: str, output: str, normalizer: str | None) -> Answer:
    steps = align_words(reference, output, normalizer) if normalizer else align_tokens(output.split(), output.split())
    return Answer(_join_runs(steps[:MOST_WORDS]), len(steps[MOST_WORDS:]))


def _join_runs(steps: list[Step]) -> list[Step]:
    """A run of one kind of error reads better as a phrase than as a mark on every word."""
    joined: list[Step] = []
    for operation, run in groupby(steps, key=lambda step: step[0]):
        _, said, heard = zip(*run, strict=True)
        joined.append((operation, " ".join(said).strip(), " ".join(heard).strip()))
    return joined
