"""Compare two systems on the same rows, and say no more than the data supports."""

from collections.abc import Sequence

import numpy as np

from eartune.core.files import StrPath
from eartune.data.columns import Columns
from eartune.results.lost_words import find_lost_words
from eartune.results.matching import match_rows, row_name, share_references
from eartune.results.reading import grade_files, read_in_step
from eartune.results.sampling import ENOUGH_SPEAKERS, choose_resampler, speakers_of
from eartune.results.score import Graded, grade, origin_caveats, summarize
from eartune.results.types import Comparison, Outcome, RowChange
from eartune.results.wording import formatting_gain, qualified
from eartune.tasks.task import Row, Task

_SIGNIFICANCE = 0.05
_ROWS_SHOWN = 10
_FEW_ROWS = 5
_ROUNDING = 1e-12
_NOTABLE_FORMATTING = 0.2


def compare_files(task: Task, baseline: StrPath, tuned: StrPath, columns: Columns | None = None) -> Comparison:
    new, old = read_in_step([tuned, baseline], task, columns)
    after, before = grade_files(task, [new, old])
    result = compare_graded(before, after)
    result["warnings"][:0] = old.warnings + new.warnings
    return result


def compare_rows(task: Task, baseline_rows: Sequence[Row], tuned_rows: Sequence[Row]) -> Comparison:
    """Rows are matched by id, else by audio, else by position."""
    tuned = grade(task, tuned_rows)
    matched = [baseline_rows[index] for index in match_rows(tuned_rows, baseline_rows, "the baseline")]
    return compare_graded(grade(task, share_references(task, tuned_rows, matched, "the tuned rows")), tuned)


def compare_graded(baseline: Graded, tuned: Graded) -> Comparison:
    """Compare systems whose rows are in the same order and hold the same references."""
    # Either file may be the one that names the speakers.
    described = baseline.rows if speakers_of(tuned.rows) is None else tuned.rows
    resampler, warnings = choose_resampler(described)
    before, after = summarize(baseline, resampler), summarize(tuned, resampler)
    # Either may also be the one that says where the rows came from.
    before["synthetic"] = after["synthetic"] = before["synthetic"] or after["synthetic"]
    for name in ("synthetic_rows", "model_labelled_rows"):
        before[name] = after[name] = max(before[name], after[name])
    warnings = origin_caveats(after) + warnings
    change = after["value"] - before["value"]
    low, high = resampler.change_interval(baseline.metric, tuned.metric, change)
    p_value = resampler.p_value(baseline.metric, tuned.metric)
    improved = (change > 0) == tuned.metric.higher_is_better
    gains = baseline.measurement.row_losses - tuned.measurement.row_losses

    measurable = p_value < _SIGNIFICANCE and (low > 0 or high < 0)
    if measurable and _depends_on_one_speaker(baseline, tuned, speakers_of(described), change):
        measurable = False
        warnings.append("The change vanishes or reverses when one speaker is left out, so it is not counted.")
    elif not measurable and (low > 0 or high < 0):
        warnings.append(f"Too few {resampler.unit}s agree on the change for the paired test to rule out chance.")
    identical = baseline.outputs == tuned.outputs and not gains.any()
    if identical:
        warnings.insert(0, "The two systems' outputs are identical on every row. Check that they are different models.")
    warnings += _concentration(baseline, tuned, gains if improved else -gains, change)
    warnings += [f"Baseline: {text}" for text in before["warnings"]] + [f"Tuned: {text}" for text in after["warnings"]]

    share = None
    if improved and change:
        share = tuned.task.formatting_share(tuned.references, baseline.outputs, tuned.outputs)
        if share is not None and share >= _NOTABLE_FORMATTING:
            warnings.append(formatting_gain(share))
    groups = {"worst": tuned.measurement.row_losses, "improved": gains, "damaged": -gains}
    shown = {name: _largest(amounts, _ROWS_SHOWN) for name, amounts in groups.items()}
    if lost := find_lost_words(baseline, tuned):
        shown["lost"] = list(dict.fromkeys(index for word in lost["words"] for index in word["rows"]))
    verdict: Outcome = "no measurable change" if not measurable else "better" if improved else "worse"
    return {
        "baseline": before,
        "tuned": after,
        "verdict": verdict,
        "synthetic": after["synthetic"],
        "headline": qualified(verdict, after["synthetic"]),
        "absolute": change,
        "relative": 100 * change / before["value"] if before["value"] > 0 else None,
        "interval": [low, high],
        "p_value": p_value,
        "identical": identical,
        "formatting_share": share,
        "warnings": warnings,
        "row_metric": tuned.measurement.row_metric,
        "rows": {name: [_describe(baseline, tuned, index) for index in rows] for name, rows in shown.items()},
        "row_counts": {name: int((amounts > _ROUNDING).sum()) for name, amounts in groups.items()},
        "lost_words": lost,
    }


def _change_under(baseline: Graded, tuned: Graded, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return tuned.metric.weighted(groups, weights) - baseline.metric.weighted(groups, weights)


def _depends_on_one_speaker(baseline: Graded, tuned: Graded, speakers: np.ndarray | None, change: float) -> bool:
    """With too few speakers to resample, a test by row would take one voice's luck for a general change."""
    if speakers is None or not 1 < (count := speakers.max() + 1) < ENOUGH_SPEAKERS:
        return False
    without_each = _change_under(baseline, tuned, speakers, 1 - np.eye(count))
    return bool((without_each / change < 1e-9).any())


def _concentration(baseline: Graded, tuned: Graded, contributions: np.ndarray, change: float) -> list[str]:
    """Warn when the change loses half its size without a handful of rows."""
    leaders = _largest(contributions, min(_FEW_ROWS, len(contributions) // 10))
    if not leaders or abs(change) < 1e-9:
        return []
    is_leader = np.zeros(len(contributions), dtype=int)
    is_leader[leaders] = 1
    (rest,) = _change_under(baseline, tuned, is_leader, np.array([[1.0, 0.0]]))
    if not rest / change < 0.5:
        return []
    names = ", ".join(repr(row_name(tuned.rows[index], index)) for index in leaders)
    return [f"A few rows carry the change: it is {rest:+.2f}, not {change:+.2f}, without {names}. Read those rows."]


def _largest(amounts: np.ndarray, count: int) -> list[int]:
    return [int(index) for index in np.argsort(-amounts, kind="stable")[:count] if amounts[index] > _ROUNDING]


def _describe(baseline: Graded, tuned: Graded, index: int) -> RowChange:
    return {
        "index": index,
        "id": row_name(tuned.rows[index], index),
        "reference": tuned.task.write(tuned.references[index]),
        "baseline": baseline.outputs[index],
        "tuned": tuned.outputs[index],
        "baseline_value": float(baseline.measurement.row_values[index]),
        "tuned_value": float(tuned.measurement.row_values[index]),
    }
