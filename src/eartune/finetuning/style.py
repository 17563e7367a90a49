"""Training teaches how the references are written. This keeps it from teaching a model to write in capitals."""

from collections.abc import Sequence

from eartune.evaluation.predict import Predictor
from eartune.results.checks import Checks
from eartune.runs.splits import Splits
from eartune.tasks.task import Row, Task
from eartune.text.style import audit_style
from eartune.training.examples import TrainSet

_SAMPLE_ROWS = 16


def should_fold(base: Predictor, splits: Splits, checks: Checks) -> bool:
    task = base.task
    # Labels and short answers are written as the user wrote them. With no normalizer, capitals are part of the score.
    if not task.running_text or not base.recipe.data.fold_case or task.normalizer == "none":
        return False
    references = [task.target(example) for example in splits.train]
    audit = audit_style(references, None)
    if audit["fold"] and not base.model.untrained:
        rows = base.predict(splits.held_out["dev"][:_SAMPLE_ROWS], "Decoding a sample of dev")
        audit = audit_style(references, [row["pred_text"] for row in rows])
    if audit["fold"]:
        checks.add("case", "warning", f"{audit['findings'][0]} Set data.fold_case=false to keep the capitals.")
    return audit["fold"]


def check_style(train_set: TrainSet, baseline: Sequence[Row], task: Task, checks: Checks) -> None:
    """Compare what will be taught with what a trained base writes."""
    if task.running_text:
        audit = audit_style([each.target for each in train_set.examples], [row["pred_text"] for row in baseline])
        findings = audit["findings"]
        if audit["fold"]:
            findings[0] = "The references are in capitals and were not folded, so the model will learn to shout."
        warnings = (
            [" ".join([*findings, "To keep the base's style, blend in a corpus that has it."])] if findings else []
        )
        checks.warn_or_pass("style", warnings, "The references agree with the base in case, punctuation and digits.")
