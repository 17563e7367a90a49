"""Training teaches how the references are written. This keeps it from teaching a model to shout."""

from eartune.models.speech_lm import SpeechLM
from eartune.recipe.schema import Recipe
from eartune.tasks.task import Task
from eartune.text.style import audit_style
from eartune.workflows.decoding import make_engine, request_for
from eartune.workflows.run.checks import Checks
from eartune.workflows.run.evaluator import Rows
from eartune.workflows.run.splits import Splits

# Labels and short answers are written as the user wrote them.
_RUNNING_TEXT = ("asr", "translation")
_SAMPLE_ROWS = 16


def should_fold(model: SpeechLM, splits: Splits, task: Task, recipe: Recipe, checks: Checks) -> bool:
    # With no normalizer, capitals are part of the score.
    if task.name not in _RUNNING_TEXT or not recipe.data.fold_case or task.normalizer == "none":
        return False
    references = [task.target(example) for example in splits.train]
    audit = audit_style(references, None)
    if audit["fold"] and not model.untrained:
        sample = splits.held_out["dev"][:_SAMPLE_ROWS]
        requests = [request_for(example, recipe) for example in sample]
        audit = audit_style(references, [answer.text for answer in make_engine(model, recipe, task).generate(requests)])
    if audit["fold"]:
        checks.add("Case", "warning", f"{audit['findings'][0]} Set data.fold_case=false to keep the capitals.")
    return audit["fold"]


def note_style(targets: list[str], baseline: Rows, task: Task, checks: Checks) -> None:
    """Compare what will be taught with what a trained base writes."""
    if task.name in _RUNNING_TEXT:
        audit = audit_style(targets, [row["pred_text"] for row in baseline])
        findings = audit["findings"]
        if audit["fold"]:
            findings[0] = "The references are in capitals and were not folded, so the model will learn to shout."
        checks.warn_or_pass("Style", findings, "The references agree with the base in case, punctuation and digits.")
