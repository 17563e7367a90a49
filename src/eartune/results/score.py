"""Score one system's predictions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from eartune.core.errors import EartuneError
from eartune.data.origin import MODEL_LABELLED, SYNTHETIC, is_marked
from eartune.metrics.metric import Metric
from eartune.metrics.resampling import Resampler
from eartune.results.breakdown import break_down
from eartune.results.chunks import join_chunks
from eartune.results.sampling import choose_resampler
from eartune.results.types import Details, Figure, Origins, Score
from eartune.tasks.task import Measurement, Row, Task, for_each_row, output_of


@dataclass(frozen=True)
class Graded:
    """One system's rows, measured. `metric` is the headline."""

    task: Task
    rows: Sequence[Row]
    references: list[Any]
    outputs: list[str]
    measurement: Measurement
    metric: Metric


def score_rows(task: Task, rows: Sequence[Row], by: Sequence[str] = ()) -> Score:
    """The task's score with its interval and signature, broken down by each field in `by`."""
    rows, _, gaps = join_chunks(task, rows) or (rows, None, [])
    graded = grade(task, rows)
    resampler, caveats = choose_resampler(rows)
    score = summarize(graded, resampler)
    score["warnings"] += gaps + origin_caveats(score) + caveats
    if by:
        score["breakdowns"] = {field: break_down(graded.metric, rows, field) for field in by}
    return score


def count_origins(rows: Sequence[Row]) -> Origins:
    synthetic, labelled = (
        sum(is_marked(row, mark) for row in rows if mark in row) for mark in (SYNTHETIC, MODEL_LABELLED)
    )
    return Origins(synthetic=synthetic > 0, synthetic_rows=synthetic, model_labelled_rows=labelled)


def origin_caveats(score: Score) -> list[str]:
    synthetic = "are synthetic speech, which does not show how a model does on real recordings."
    labelled = "have a model-labelled reference, so they measure agreement with that model, and not accuracy."
    caveats = {synthetic: score["synthetic_rows"], labelled: score["model_labelled_rows"]}
    return [f"{marked:,} of {score['rows']:,} rows {caveat}" for caveat, marked in caveats.items() if marked]


def grade(task: Task, rows: Sequence[Row]) -> Graded:
    if not rows:
        raise EartuneError("There are no rows to score.")
    outputs, references = for_each_row(output_of, rows), for_each_row(task.reference, rows)
    measurement = task.measure(references, outputs, rows)
    metric = next((metric for metric in measurement.metrics if task.metric in (None, metric.name)), None)
    if metric is None or np.isnan(metric.value()):
        raise EartuneError(
            f"These references cannot give {metric.name if metric else task.metric}: they lack what it measures, "
            "or are all the same. Check --target-field, or choose another --metric."
        )
    return Graded(task, rows, references, outputs, measurement, metric)


def summarize(graded: Graded, resampler: Resampler) -> Score:
    task, measurement, headline = graded.task, graded.measurement, graded.metric
    figures = {
        metric.name: Figure(value=value, interval=resampler.interval(metric, value))
        for metric in measurement.metrics
        if not np.isnan(value := metric.value())
    }
    settings = {"metric": headline.name, **measurement.settings, "bootstrap": f"{resampler.unit}-{resampler.draws}"}
    cut_off = sum(row.get("finish_reason") == "length" for row in graded.rows)
    warnings = list(measurement.warnings)
    if cut_off:
        warnings.append(
            f"{cut_off} of {len(graded.rows)} outputs hit the length cap, often by looping. They stay in the score."
        )
    return {
        "metric": headline.name,
        **figures[headline.name],
        "rows": len(graded.rows),
        "signature": "|".join(f"{name}:{setting}" for name, setting in settings.items()),
        "higher_is_better": headline.higher_is_better,
        "task": task.name,
        "normalizer": task.normalizer,
        "resampled": {"unit": resampler.unit, "count": resampler.count},
        "length_capped": cut_off,
        **count_origins(graded.rows),
        **cast(Details, measurement.details),
        "metrics": figures,
        "warnings": warnings,
    }
