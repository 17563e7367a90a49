"""How the report's numbers and caveats read, so that the page and the terminal say the same."""

import math
from collections.abc import Sequence
from typing import Any

from eartune.data.problems import count_of
from eartune.results.report import Kept, KeptMeasure, Report, Results, Rival, Split, SplitSummary
from eartune.results.types import Comparison, Score

SPLIT_TITLES = {"train": "Train", "test": "Test", "dev": "Dev", "guard": "Guard"}

NOTHING_KEPT = "Every checkpoint that beat the base on dev lost something that the base could do"
NEW_OUT = "Each is a new run, so it needs a new --out."
NOT_JUDGED = "A measure with no limit is not judged: the base could not do it, or the run asked for another style."
ENOUGH_REAL_DEV_CLIPS = 100

_SMALL_SCALES = {"pearson", "spearman", "mae", "absolute_error"}
_NO_PERCENTAGES = {"bleu", "chrf"}
_COUNTS = {"marks", "segments", "clips with text"}
_LONGEST_ACRONYM = 4
_PROPER_NAMES = {"chrf": "chrF", "pearson": "Pearson", "spearman": "Spearman"}


def comparisons(report: Report) -> dict[Split, Comparison]:
    """The splits that were scored. The first is the one that the verdict rests on."""
    splits: list[Split] = ["test", "dev", "guard"]
    splits.sort(key=lambda split: split != report["verdict"]["basis"])
    return {split: change for split in splits if (change := report[split])}


def is_synthetic(report: Results, split: Split) -> bool:
    return bool((data := report["data"][split]) and data["synthetic"])


def movement(change: Comparison) -> str:
    metric = change["tuned"]["metric"]
    return f"{metric_name(metric)} went from {amount(change['baseline'])} to {amount(change['tuned'])}"


def kept_audio(kept: Kept) -> str:
    origin = "built-in" if kept["source"] == "built-in" else "held-out"
    audio = f"{duration(kept['seconds'])} of {origin}{' synthetic' * kept['synthetic']}"
    audio += " --keep audio" if kept["source"] == "keep" else " audio"
    return audio + " with model-labelled references, which the base wrote" * kept["model_labelled"]


def kept_basis(kept: Kept, guarded: bool) -> str:
    """On what it was measured, and what would prove more."""
    if guarded:
        return f"What it kept was measured on the guard, and on {kept_audio(kept)}."
    proof = ": --guard with real labelled speech gives real proof" * (kept["synthetic"] or kept["model_labelled"])
    return f"What it kept was measured on {kept_audio(kept)}{proof}."


def kept_outcome(measure: KeptMeasure) -> str:
    return "not judged" if measure["limit"] is None else "lost" if measure["lost"] else "kept"


def kept_figures(measure: KeptMeasure) -> tuple[str, str, str]:
    """The base's, the tuned model's, and the limit."""
    limit, is_floor = measure["limit"], measure["higher_is_better"]

    def shown(value: float) -> str:
        if measure["metric"] not in _COUNTS:
            return f"{value:.1f}%"
        # A count's limit is the last whole number that passes.
        return f"{(math.ceil if is_floor else math.floor)(round(value, 6)):,}"

    bound = "none" if limit is None else f"at {'least' if is_floor else 'most'} {shown(limit)}"
    return shown(measure["baseline"]), shown(measure["tuned"]), bound


def kept_movement(measure: KeptMeasure) -> str:
    (before, after, limit), metric = kept_figures(measure), metric_name(measure["metric"])
    moved = f"{before} to {after} {metric}" if measure["metric"] in _COUNTS else f"{metric} {before} to {after}"
    return f"{measure['name']} ({moved}{f'; needs {limit}' * measure['lost']})"


def losses(kept: Kept | None) -> str:
    """Every measure that is past its limit, with its figures. It is empty if there is none."""
    return in_a_list([kept_movement(each) for each in (kept["measures"] if kept else ()) if each["lost"]])


def in_a_list(items: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(items[:-1])} {last} {items[-1]}" if len(items) > 1 else "".join(items)


def formatting_gain(share: float) -> str:
    return f"About {share:.0%} of the gain is formatting, such as digits for words, not better hearing."


def rival_name(rival: Rival) -> str:
    """Not its path, since the verdict also goes in the model card."""
    return "its encoder's own Whisper" if rival["default"] else "the rival"


def training_mix(train: SplitSummary) -> list[str]:
    """Sentences on what training heard, unless all of it was real speech with its own references."""
    sentences = []
    if synthetic := train["synthetic_share"]:
        sentences.append(f"Training heard {_share(1 - synthetic)} real and {_share(synthetic)} synthetic speech.")
    if labelled := train["model_labelled_share"]:
        sentences.append(f"Of the training audio, {_share(labelled)} was model-labelled.")
    return sentences


def few_real_clips(real: int) -> list[str]:
    if real >= ENOUGH_REAL_DEV_CLIPS:
        return []
    if not real:
        return ["Dev has no real clips, so the checkpoint was chosen on synthetic speech alone."]
    clips = count_of(real, "real clip")
    return [f"Dev has only {clips}, fewer than {ENOUGH_REAL_DEV_CLIPS}, so the choice of checkpoint is partly chance."]


def missed_terms(split: str, found: dict[str, Any]) -> str:
    advice = "Training on test's misses flatters the next test score." if split == "test" else ""
    listed = f"{found['file']} in the run folder lists {count_of(found['missed_terms'], 'missed term')}"
    return f"{listed}, for `eartune synth --terms`. {advice}".rstrip()


def vocabulary_lines(report: Report) -> list[str]:
    """Entity recall on the split that the verdict rests on, over all classes."""
    split = report["verdict"]["basis"]
    vocabulary = report["vocabulary"] or {}
    if not (found := vocabulary.get(split)):
        return []
    speech = f"synthetic {split} speech" if is_synthetic(report, split) else f"{split} speech"
    lines = []
    for seen, name in ((True, "in training"), (False, "not in training")):
        if groups := [group for group in found["classes"] if group["seen"] == seen]:
            total = sum(group["tuned"]["total"] for group in groups)
            old, new = (sum(group[side]["found"] for group in groups) / total for side in ("baseline", "tuned"))
            lines.append(f"Terms  {name}: recall {old:.1%} to {new:.1%}, {count_of(total, 'mention')} in {speech}")
    return lines + [f"{'':<6} {missed_terms(name, own)}" for name, own in vocabulary.items() if own["file"]]


def baseline_name(report: Report) -> str:
    return "untrained baseline" if report["model"]["baseline_untrained"] else "baseline"


def agreement(scored: dict[str, float]) -> str:
    agree, right = scored["agreement"], scored["accuracy"]
    return f"label scores agree with the output on {agree:.1f}% of rows, and are right on {right:.1f}%"


def metric_name(metric: str) -> str:
    if metric in _PROPER_NAMES:
        return _PROPER_NAMES[metric]
    return metric.upper() if len(metric) <= _LONGEST_ACRONYM else metric.replace("_", " ").replace("f1", "F1")


def figure(value: float | None, metric: str, sign: str = "") -> str:
    """A score or, with the sign "+", a difference of scores. JSON holds an undefined one as null."""
    return "undefined" if value is None else f"{value:{sign}.{3 if metric in _SMALL_SCALES else 1}f}"


def unit(metric: str) -> str:
    return "" if metric in _SMALL_SCALES | _NO_PERCENTAGES else "%"


def amount(score: Score) -> str:
    return figure(score["value"], score["metric"]) + unit(score["metric"])


def span(interval: list[float], metric: str, sign: str = "") -> str:
    return " to ".join(figure(end, metric, sign) for end in interval)


def estimate(value: float, interval: list[float], metric: str, sign: str = "") -> str:
    return f"{figure(value, metric, sign)} [{span(interval, metric, sign)}]"


def relative_change(percent: float | None) -> str:
    return "undefined" if percent is None else f"{percent:+.1f}%"


def p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def _share(share: float) -> str:
    """Rounding never turns a little into none."""
    return "under 1%" if 1e-9 < share < 0.01 else "over 99%" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"


def qualified(verdict: str, synthetic: bool) -> str:
    """A verdict as it is shown."""
    return verdict[0].upper() + verdict[1:] + (" on synthetic speech" if synthetic else "")
