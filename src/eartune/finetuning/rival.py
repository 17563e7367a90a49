"""Scores another model on the rows that the verdict rests on. The run's own result stands without it."""

import time
from collections.abc import Sequence
from dataclasses import replace

from eartune.core.errors import EartuneError
from eartune.core.records import Example
from eartune.evaluation.predict import Predictor
from eartune.finetuning.context import Context
from eartune.models.loading import load_model
from eartune.results.compare import compare_rows
from eartune.results.report import Basis, Rival
from eartune.results.score import score_rows


def score_rival(context: Context, split: Basis, tuned_name: str) -> Rival | None:
    """`tuned_name` is the name that the tuned model decoded `split` under."""
    inputs, tuned = context.inputs, context.held_out.rows[split, tuned_name]
    if not inputs.rival:
        return None
    context.model.release()
    if not (opened := open_rival(context, inputs.splits.held_out[split])):
        return None
    rival, examples = opened
    store, drafts = context.run.prediction_store(split, "rival"), [row["pred_text"] for row in tuned]
    started = time.perf_counter()
    try:
        rows = rival.predict(examples, f"Decoding {split} (rival)", store, drafts)
    except (EartuneError, RuntimeError) as error:
        _not_scored(context, error)
        return None
    finally:
        rival.model.release()
    context.held_out.seconds[split, "rival"] = time.perf_counter() - started
    change = compare_rows(inputs.task, rows, tuned)
    name, default = str(inputs.args.rival or inputs.args.names[0]), not inputs.rivals
    return Rival(model=name, default=default, split=split, score=score_rows(inputs.task, rows), change=change)


def open_rival(context: Context, examples: Sequence[Example]) -> tuple[Predictor, list[Example]] | None:
    """The rival, and the examples as it is asked them. None, with a warning, if it cannot be loaded."""
    inputs, recipe = context.inputs, context.recipe
    assert inputs.rival
    is_default = not inputs.rivals
    # The run's 4 bits and its vLLM are meant for its LLM.
    loading = recipe.for_loading().replace({"llm.quantize": False} if is_default else {})
    try:
        rival = Predictor(load_model(inputs.rival, loading), recipe, inputs.task, builtin=is_default)
        rival = rival.with_room_for(inputs.splits.train)
    except Exception as error:  # Transformers raises many kinds for a checkpoint that it cannot build.
        _not_scored(context, error)
        return None
    if not (unfit := rival.unfit(examples)):
        return rival, list(examples)
    # Where it lacks a row's language, it does best with the one that it hears.
    languages = [None if at in unfit else each.language or recipe.language for at, each in enumerate(examples)]
    asked = [replace(each, row=each.row | {"lang": own}) for each, own in zip(examples, languages, strict=True)]
    return replace(rival, recipe=rival.recipe.replace({"language": None})), asked


def _not_scored(context: Context, error: Exception) -> None:
    context.inputs.checks.add("rival", "warning", f"The rival was not scored: {error}")
