"""The rows of a predictions file."""

from typing import Any

from eartune.core.records import Example, Prediction

MODEL_FIELDS = ("pred_text", "finish_reason", "scores", "label_score", "pred_segments")


def prediction_row(example: Example, prediction: Prediction) -> dict[str, Any]:
    """The manifest row plus the model's answer. Scores and segments appear only if it has them."""
    row = example.row
    answer = {"id": example.id, "pred_text": prediction.text, "finish_reason": prediction.finish_reason}
    extras: dict[str, Any] = {"scores": prediction.scores} if prediction.scores else {}
    if prediction.label_score is not None:
        extras["label_score"] = prediction.label_score
    if prediction.segments:
        extras["pred_segments"] = prediction.segments
    return {**(without_answer(row) if "pred_text" in row else row), **answer, **extras}


def without_answer(row: dict[str, Any]) -> dict[str, Any]:
    """A predictions file can serve as data, and its old model's scores must not pass for the new one's."""
    return {name: value for name, value in row.items() if name not in MODEL_FIELDS}
