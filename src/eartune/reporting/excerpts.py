"""The rows that the page shows: their words, aligned, and their audio."""

from dataclasses import dataclass

from eartune.core.errors import EartuneError
from eartune.core.records import Example
from eartune.data.read import read_examples
from eartune.reporting.clips import AudioEmbedder, Clip
from eartune.reporting.passages import Phrase, passages
from eartune.results import wording
from eartune.results.report import Report
from eartune.results.types import Comparison, RowChange
from eartune.runs.moved import relocated
from eartune.runs.run import Run
from eartune.tasks.registry import TASKS


@dataclass(frozen=True)
class Excerpt:
    entry: RowChange
    prompt: str | None
    # The "reference", and the "baseline" and "tuned" outputs.
    texts: dict[str, list[Phrase]]
    cut_off: bool
    clips: list[Clip]


def excerpts(run: Run, report: Report) -> dict[str, dict[str, list[Excerpt]]]:
    """For each split, its improved, damaged and worst rows, and those that lost a word."""
    embedder = AudioEmbedder()
    return {split: _groups(run, split, change, embedder) for split, change in wording.comparisons(report).items()}


def _groups(run: Run, split: str, change: Comparison, embedder: AudioEmbedder) -> dict[str, list[Excerpt]]:
    examples = _examples(run, split)
    # The guard is transcribed whatever the run's task is.
    normalizer = change["tuned"]["normalizer"] if TASKS[change["tuned"]["task"]].transcribes else None
    lost = found["words"] if (found := change.get("lost_words")) else []

    def excerpt(entry: RowChange, group: str) -> Excerpt:
        words = [each["word"] for each in lost if group == "lost" and entry["index"] in each["rows"]]
        texts = passages(entry, group, normalizer, words)
        if not (example := examples.get(entry["id"])):
            missing = Clip(note="Audio missing: this row cannot be read from the run's predictions folder.")
            return Excerpt(entry, None, texts, cut_off=False, clips=[missing])
        clips = [embedder.embed(audio) for audio in relocated(run, example).audio]
        return Excerpt(entry, example.prompt, texts, example.row.get("finish_reason") == "length", clips)

    return {group: [excerpt(entry, group) for entry in entries] for group, entries in change["rows"].items()}


def _examples(run: Run, split: str) -> dict[str, Example]:
    """By id, because a row's place in a file that was edited would give it another row's audio."""
    try:
        return {example.id: example for example in read_examples(run.predictions_file(split, "tuned"))}
    except (EartuneError, OSError):
        # The texts are in the report itself, so only the audio is lost, and each row says so.
        return {}
