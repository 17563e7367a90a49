"""Training teaches how the references are written. This keeps a model from learning to shout or to drop its style."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate, pairwise

from eartune.core.progress import say
from eartune.data.problems import count_of
from eartune.evaluation.predict import Predictor
from eartune.recipe.schema import Recipe
from eartune.results.checks import Checks
from eartune.results.store import PredictionStore
from eartune.runs.splits import Splits
from eartune.tasks.task import Row, Task
from eartune.text.restyle import Missing, Restyler, missing_from
from eartune.text.style import audit_style
from eartune.training.examples import TrainSet

_SAMPLE_ROWS = 16
# A prompt that says how to write, as those of `conventions` do, must be taught with labels that obey it.
_NAMES_A_STYLE = re.compile("punctuation|capital|(lower|upper).?case", re.IGNORECASE)


def should_fold(base: Predictor, splits: Splits, checks: Checks) -> bool:
    task = base.task
    # Labels and short answers are written as the user wrote them.
    if not task.running_text or not base.recipe.data.fold_case or _is_as_written(base.recipe, task):
        return False
    references = [task.target(example) for example in splits.train]
    audit = audit_style(references, None)
    if audit["fold"] and not base.model.untrained:
        rows = base.predict(splits.held_out["dev"][:_SAMPLE_ROWS], "Decoding a sample of dev")
        audit = audit_style(references, [row["pred_text"] for row in rows])
    if audit["fold"]:
        checks.add("case", "warning", f"{audit['findings'][0]} Set data.fold_case=false to keep the capitals.")
    return audit["fold"]


def without_style(train_set: TrainSet, recipe: Recipe, task: Task) -> dict[int, Missing]:
    """The examples that will take the base's style, and what each one's set lacks."""
    if not (task.transcribes and recipe.keep.enabled) or _is_as_written(recipe, task):
        return {}
    sets = [range(*ends) for ends in pairwise(accumulate(train_set.sizes, initial=0))]
    lacks = [missing_from([train_set.examples[at].target for at in own]) for own in sets]
    plain = {at: missing for own, missing in zip(sets, lacks, strict=True) if any(missing) for at in own}
    return {
        at: missing for at, missing in plain.items() if not _NAMES_A_STYLE.search(train_set.examples[at].request.prompt)
    }


def in_style_of_base(base: Predictor, splits: Splits, train_set: TrainSet, store: PredictionStore) -> TrainSet:
    """Each blended set that lacks capitals or punctuation gets them where the base writes them."""
    model, task, examples = base.model, base.task, list(train_set.examples)
    if not (plain := without_style(train_set, base.recipe, task)):
        return train_set
    train = splits.train
    rows = base.predict([train[at] for at in plain], "Reading train for the base's style", store)
    restyler = Restyler([row["pred_text"] for row in rows])
    for (at, missing), row in zip(plain.items(), rows, strict=True):
        label = examples[at].target
        styled = replace(examples[at], target=restyler.restyle(label, row["pred_text"], missing))
        scores_the_same = task.normalize(styled.target) == task.normalize(label)
        if scores_the_same and not model.processor.why_unfit(styled.tokens(model)):
            examples[at] = styled
    changed = sum(new.target != old.target for new, old in zip(examples, train_set.examples, strict=True))
    say(f"{count_of(changed, 'label')} took the base's capitals and punctuation. data.as_written=true prevents that.")
    return TrainSet(model, examples, train_set.sizes, train_set.weights, base.recipe.augment.speed)


def gives_up_style(recipe: Recipe, task: Task) -> bool:
    """Whether the run asks for its labels' own way of writing transcripts, whatever the base's is."""
    return task.transcribes and (_is_as_written(recipe, task) or bool(_NAMES_A_STYLE.search(recipe.prompt or "")))


def _is_as_written(recipe: Recipe, task: Task) -> bool:
    """With no normalizer, capitals and punctuation are part of the score."""
    return recipe.data.as_written or task.normalizer == "none"


def check_style(train_set: TrainSet, baseline: Sequence[Row], task: Task, checks: Checks) -> None:
    """Compare what will be taught with what a trained base writes."""
    if task.running_text:
        audit = audit_style([each.target for each in train_set.examples], [row["pred_text"] for row in baseline])
        findings = audit["findings"]
        if audit["fold"]:
            findings[0] = "The references are in capitals and were not folded, so the model will learn to shout."
        warnings = [" ".join(findings)] if findings else []
        checks.warn_or_pass(
            "style", warnings, "The labels, as they are taught, agree with the base in case, punctuation and digits."
        )
