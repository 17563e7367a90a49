"""Votes on the rows of several systems' predictions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from eartune.core.files import StrPath, write_json_lines
from eartune.core.progress import track
from eartune.data.columns import Columns
from eartune.results.predictions import without_answer
from eartune.results.reading import PredictionFile, grade_files, read_in_step
from eartune.results.sampling import choose_resampler
from eartune.results.score import origin_caveats, score_rows, summarize
from eartune.tasks.task import Row, Task, for_each_row, output_of
from eartune.text.normalizers import Normalizer
from eartune.text.voting import vote

MAX_SYSTEMS = 64


def vote_files(
    predictions: Sequence[StrPath], out: StrPath, task: Task, weights: list[float], columns: Columns | None = None
) -> dict[str, Any]:
    """Write the vote to `out`, in the first file's order. With references, score it beside each system."""
    files = read_in_step(predictions, task, columns)
    outputs = list(map(_outputs, files))
    first = files[0]
    referenced = [file for file in files if task.target_field in file.names.values()]
    graded = grade_files(task, referenced)
    resampler, _ = choose_resampler(first.rows)
    scores = {str(file.path): summarize(system, resampler) for file, system in zip(referenced, graded, strict=True)}

    combine = partial(vote_row, weights=weights, normalize=task.normalize)
    with first.located():
        rows = for_each_row(combine, track(zip(*(file.rows for file in files), strict=True), "Voting", len(first.rows)))
        score = score_rows(task, rows) if str(first.path) in scores else None
    write_json_lines(out, rows)
    systems = [
        {"file": str(file.path), "weight": weight, "score": scores.get(str(file.path))}
        for file, weight in zip(files, weights, strict=True)
    ]
    warnings = [warning for file in files for warning in file.warnings]
    warnings += (origin_caveats(score) if score else []) + _warnings(outputs, weights)
    if score and score["value"] > (best := min(system["value"] for system in scores.values())):
        warnings.append(f"The vote is worse than the best single system, which scores {best:.2f}.")
    return {"out": str(out), "rows": len(rows), "score": score, "systems": systems, "warnings": warnings}


def vote_row(versions: Sequence[Row], weights: Sequence[float], normalize: Normalizer) -> dict[str, Any]:
    """One row of predictions, from each system's version of it."""
    texts = list(map(output_of, versions))
    text = vote(texts, weights, normalize)
    reasons = {row.get("finish_reason") for row, own in zip(versions, texts, strict=True) if own == text}
    finish_reason = "length" if reasons == {"length"} else "stop"
    return {**without_answer(dict(versions[0])), "pred_text": text, "finish_reason": finish_reason}


def _outputs(file: PredictionFile) -> tuple[str, ...]:
    with file.located():
        return tuple(for_each_row(output_of, file.rows))


def _warnings(outputs: list[tuple[str, ...]], weights: list[float]) -> list[str]:
    warnings = []
    if len(outputs) < 3:
        warnings.append("Two systems cannot outvote each other, so the result is just one of them. Use three or more.")
    elif 2 * max(weights) >= sum(weights):
        warnings.append("One system has half of the weight or more, so the others cannot outvote it.")
    if len(set(outputs)) < len(outputs):
        warnings.append("Some files hold identical outputs, so one system votes more than once.")
    return warnings
