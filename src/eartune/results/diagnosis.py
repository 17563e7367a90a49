"""From what a tuned model wrote to the reason that it does not do better."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from eartune.core.errors import EartuneError
from eartune.data.problems import count_of
from eartune.results import wording
from eartune.results.report import Diagnosis, Listening
from eartune.results.score import Graded, grade, score_rows
from eartune.results.types import Score
from eartune.tasks.task import Row, Task
from eartune.text.align import count_edits
from eartune.text.formatting import count_misheard
from eartune.text.letters import foreign_script
from eartune.text.scripts import mixed_tokens
from eartune.text.style import audit_style, fold_case

FORMAT_VERSION = 1

# In points of error, where 0 is perfect and 100 is useless.
_NOTABLE_GAP, _POOR_FIT, _NOTABLE_FORMATTING = 5, 10, 2
# A fault of single rows counts when it affects this share of them, or causes this share of the errors.
_NOTABLE_ROWS, _NOTABLE_LOSS = 0.01, 0.1
_FORMATTING_SHARE = 0.3
_FEWEST_ROWS = 8
# Nearly every model writes something for silence, so it is a fault of the run only if training made it clearly worse.
_MORE_SILENT_CLIPS = 2
_REPETITION = re.compile(r"(.{1,60}?)\1{4}", re.DOTALL)
_SEARCHED_CHARACTERS = 2000


@dataclass(frozen=True)
class Evidence:
    """`train` and `dev` are the tuned model's predictions, and `baseline` is a trained base's on dev.

    `silence` has what "baseline" and "tuned" wrote for each silent clip.
    """

    train: Sequence[Row]
    dev: Sequence[Row]
    baseline: Sequence[Row] | None
    listening: Listening | None
    silence: dict[str, list[str]]
    guard_is_worse: bool = False


class _Finding(NamedTuple):
    """A note is true of the model, but is not shown to cost this run anything."""

    case: str
    evidence: str
    status: Literal["warning", "note"] = "warning"


class _Fit(NamedTuple):
    """A score, and its error with the ends of that error's interval."""

    score: Score
    error: float
    low: float
    high: float


def diagnose_rows(task: Task, evidence: Evidence) -> Diagnosis:
    """`remedies.advise` completes it, since what can help depends on the run."""
    dev = grade(task, evidence.dev)
    loops, scripts = zip(*(_row_faults(task, row) for row in dev.rows), strict=True)
    # Rows with a fault of their own say nothing about the fit or the style of the rest.
    clean_train, clean_dev = (
        [row for row in rows if not any(_row_faults(task, row))] for rows in (evidence.train, evidence.dev)
    )
    train_fit, dev_fit = _measure_fit(task, clean_train), _measure_fit(task, clean_dev)
    found = ", ".join(script for script, _ in Counter(filter(None, scripts)).most_common(3))
    spelling = [
        *_in_rows(dev, "wrong script", scripts, f"are in another script than their references ({found})"),
        *_style(task, clean_dev, evidence),
    ]
    # References in a spelling that the model never learnt are as unlikely with any audio.
    explained = train_fit and train_fit.error < _POOR_FIT and any(each.status == "warning" for each in spelling)
    not_listening = [] if explained else list(_not_listening(evidence.listening))
    findings = [
        *not_listening,
        *_in_rows(dev, "loops", loops, "repeat themselves or run to the length cap"),
        *spelling,
        *_fit(train_fit, dev_fit, bool(not_listening)),
        *_silence(dev, evidence.silence, bool(evidence.baseline)),
    ]
    cases = list(dict.fromkeys(finding.case for finding in findings if finding.status == "warning"))
    return {
        "format_version": FORMAT_VERSION,
        "summary": "",
        "cases": cases,
        "findings": [finding._asdict() for finding in findings],
        "train": _brief_score(task, evidence.train),
        "dev": _brief_score(task, evidence.dev),
        "listening": evidence.listening,
        "silence": {side: _silence_counts(texts) for side, texts in evidence.silence.items()},
    }


def _row_faults(task: Task, row: Row) -> tuple[bool, str | None]:
    """Whether the output loops, and its script if that is not the reference's. Real repeats are in the reference."""
    reference, output = task.write(task.reference(row)), row["pred_text"]
    repeats = len(output) > 2 * len(reference) + 20 and _REPETITION.search(output[:_SEARCHED_CHARACTERS])
    return bool(repeats) or row.get("finish_reason") == "length", foreign_script(reference, output)


def _not_listening(listening: Listening | None) -> Iterator[_Finding]:
    if listening and not listening["clear_gap"]:
        losses = f"{listening['own_audio']:.3f} with the right audio and {listening['shuffled_audio']:.3f}"
        yield _Finding("not listening", f"Dev loss is {losses} with another row's, so the audio hardly matters.")


def _in_rows(dev: Graded, case: str, affected: Sequence[Any], fault: str) -> Iterator[_Finding]:
    """A fault of single rows. It is only a note unless it goes far enough to matter."""
    rows, losses = np.flatnonzero(list(map(bool, affected))), dev.measurement.row_losses
    if not len(rows):
        return
    cost = losses[rows].sum() / max(losses.sum(), 1e-9)
    notable = len(rows) >= _NOTABLE_ROWS * len(affected) or cost >= _NOTABLE_LOSS
    first = dev.rows[int(rows[0])].get("id", f"row {rows[0] + 1}")
    extent = f"{len(rows)} of {len(affected)} dev outputs {fault}, and they hold {cost:.0%} of the errors."
    yield _Finding(
        case, f"{extent} The first is {first!r}: {dev.outputs[rows[0]]!r:.80}.", "warning" if notable else "note"
    )


def _style(task: Task, dev: Sequence[Row], evidence: Evidence) -> Iterator[_Finding]:
    if not task.running_text or len(dev) < _FEWEST_ROWS:
        return
    references, outputs = [task.write(task.reference(row)) for row in dev], [row["pred_text"] for row in dev]
    errors, share = _formatting(task, dev)
    sentences = []
    costly = errors >= _NOTABLE_FORMATTING and share >= _FORMATTING_SHARE
    if costly:
        sentences.append(f"About {share:.0%} of the dev errors are formatting, such as digits for words.")
    from_base = _habits([row["pred_text"] for row in evidence.baseline], outputs) if evidence.baseline else None
    # Training folds capitals on purpose, and keeps the base's style where the score does not see it.
    kept_style = task.transcribes and evidence.baseline and not from_base
    is_unseen = kept_style and not _habits(list(map(task.normalize, references)), list(map(task.normalize, outputs)))
    if not is_unseen and (habits := _habits(list(map(fold_case, references)), list(map(fold_case, outputs)))):
        sentences.append(f"The dev references are {habits[0]}, and the tuned model's outputs are {habits[1]}.")
        # BLEU counts case and punctuation, which a transcript's normalizer removes.
        costly |= not task.transcribes
    if from_base:
        sentences.append(f"The base writes {from_base[0]}, and the tuned model {from_base[1]}.")
        if evidence.guard_is_worse:
            sentences.append("The guard got worse, which that can cause.")
            costly = True
    if sentences:
        yield _Finding("style mismatch", " ".join(sentences), "warning" if costly else "note")


def _habits(first: list[str], second: list[str]) -> tuple[str, str] | None:
    """How each side is written, if they differ."""
    audit = audit_style(first, second)
    sides = audit["references"], audit["outputs"]
    one_in_capitals = (sides[0]["case"] == "upper") != (sides[1]["case"] == "upper")
    if not (one_in_capitals or audit["findings"] or audit_style(second, first)["findings"]):
        return None
    case = {"upper": "in capitals", "lower": "in lower case", "caseless": "without case"}
    one, other = (
        f"{case.get(side['case'], 'in mixed case')} ({side['punctuation']:.0%} with punctuation, "
        f"{side['digits']:.0%} with digits)"
        for side in sides
    )
    return one, other


def _formatting(task: Task, rows: Sequence[Row]) -> tuple[float, float]:
    """A transcript's errors that are only formatting: for each 100 tokens, and as a share of all its errors."""
    if not task.transcribes:
        return 0.0, 0.0
    errors = misheard = tokens = 0
    for row in rows:
        said, heard = (mixed_tokens(task.normalize(text)) for text in (task.reference(row), row["pred_text"]))
        errors += sum(count_edits(said, heard))
        misheard += count_misheard(said, heard)
        tokens += len(said)
    return 100 * (errors - misheard) / max(tokens, 1), (errors - misheard) / max(errors, 1)


def _fit(train: _Fit | None, dev: _Fit | None, ignores_audio: bool) -> Iterator[_Finding]:
    if not train or not dev:
        return
    metric = dev.score["metric"]
    on_train, on_dev = (wording.figure(fit.score["value"], metric) for fit in (train, dev))
    figures = (
        f"{wording.metric_name(metric)} is {on_train} on {count_of(train.score['rows'], 'training row')} and "
        f"{on_dev} on {count_of(dev.score['rows'], 'dev row')}"
    )
    # Newcombe's interval for the difference of two independent scores.
    chance = math.hypot(train.high - train.error, dev.error - dev.low)
    if 2 * train.error < dev.error and dev.error - train.error >= max(_NOTABLE_GAP, chance):
        yield _Finding("memorising", f"{figures}: what the model learnt does not carry over to other recordings.")
    elif train.error >= _POOR_FIT and train.low >= _POOR_FIT / 2 and not ignores_audio:
        yield _Finding("underfitting", f"{figures}: the model gets wrong even the rows that it trained on.")


def _measure_fit(task: Task, rows: Sequence[Row]) -> _Fit | None:
    if len(rows) < _FEWEST_ROWS or not (score := _score(task, rows)):
        return None
    # BLEU is far from 100 for good translations, and an absolute error has no scale.
    name = next((name for name in ("chrf", "pearson") if name in score["metrics"]), score["metric"])
    figure, misheard_share = score["metrics"][name], 1 - _formatting(task, rows)[1]
    # Chance is 50 for EER and AUC.
    scale = {"pearson": 100, "eer": 2, "auc": 2}.get(name, 1)
    perfect = 1 if name == "pearson" else 100 if name == "chrf" or score["higher_is_better"] else 0
    error, *ends = (scale * misheard_share * abs(perfect - value) for value in (figure["value"], *figure["interval"]))
    return _Fit(score, error, min(ends), max(ends))


def _score(task: Task, rows: Sequence[Row]) -> Score | None:
    try:
        return score_rows(task, rows)
    except EartuneError:
        # A sample may lack what the metric needs, such as both labels.
        return None


def _brief_score(task: Task, rows: Sequence[Row]) -> dict[str, Any] | None:
    if not (score := _score(task, rows)):
        return None
    return {key: value for key, value in score.items() if key in ("metric", "value", "interval", "rows")}


def _silence(dev: Graded, silence: dict[str, list[str]], base_is_trained: bool) -> Iterator[_Finding]:
    if "tuned" not in silence:
        return
    tuned = _silence_counts(silence["tuned"])
    sentences = []
    before = sum(map(_is_text, silence.get("baseline", silence["tuned"])))
    # What a trained base did just as often says nothing about the run. The counts are reported all the same.
    if tuned["with_text"] > (before if base_is_trained and "baseline" in silence else 0):
        clips = f"{tuned['with_text']} of {tuned['clips']} clips of silence or faint noise"
        sentences.append(f"The tuned model writes text for {clips}, such as {tuned['example']!r:.60}.")
    if costly := base_is_trained and tuned["with_text"] >= before + _MORE_SILENT_CLIPS:
        sentences.append(f"The base did so for {before}.")
    pairs = zip(dev.references, dev.outputs, strict=True)
    unspoken = [output for reference, output in pairs if not _is_text(dev.task.write(reference))]
    if filled := sum(map(_is_text, unspoken)):
        sentences.append(f"It writes text for {filled} of the {len(unspoken)} dev rows whose reference is empty.")
    if sentences:
        yield _Finding("text on silence", " ".join(sentences), "warning" if costly or filled else "note")


def _silence_counts(texts: Sequence[str]) -> dict[str, Any]:
    written = list(filter(_is_text, texts))
    return {"clips": len(texts), "with_text": len(written), "example": written[0][:200] if written else None}


def _is_text(text: str) -> bool:
    return any(map(str.isalnum, text))
