"""Diagnoses a finished run again, on more rows than it used itself."""

from eartune.checkpoint.source import locate
from eartune.core.errors import EartuneError
from eartune.core.progress import say
from eartune.evaluation.checks import measure_losses
from eartune.evaluation.diagnosis import answers_to_silence, diagnose_model
from eartune.evaluation.predict import Predictor
from eartune.finetuning.examples import ExampleBuilder
from eartune.finetuning.setup import trained_info
from eartune.models.loading import open_bases
from eartune.recipe.schema import Recipe
from eartune.results.checks import Checks
from eartune.results.remedies import advise
from eartune.results.report import Diagnosis
from eartune.results.store import load_predictions
from eartune.runs.averaging import step_name
from eartune.runs.run import Run
from eartune.runs.splits import Splits
from eartune.tasks.task import Task
from eartune.training.checkpoints import Checkpoints
from eartune.training.loop import prepare_model


def diagnose_run(run: Run, recipe: Recipe, task: Task, splits: Splits, step: int | None, decode_dev: bool) -> Diagnosis:
    """`step` is the checkpoint to look at, if the run exported nothing."""
    report, dev = run.report(), splits.held_out["dev"]
    untrained = report["model"]["baseline_untrained"]
    base_on_silence = _base_on_silence(run, recipe, task) if task.running_text and not untrained else []
    model = open_bases(run.base_folders() if step else [locate(run.folder)], recipe)
    folded = any(check["code"] == "case" for check in report["checks"])
    # Rows that are too long for the model did not train.
    builder = ExampleBuilder(model, splits, task, recipe.replace({"data.skip_bad": True}), folded)
    train_set = builder.train_set(Checks())
    if step:
        prepare_model(model, train_set, run.recipe())
        model.unsuppress_tokens(train_set.opening_tokens, train_set.tokens)
        model.info = trained_info(model, train_set, recipe, None)
        Checkpoints(run, model).load_candidate({step: 1.0})
    tuned = Predictor(model, recipe, task, builtin=True)
    losses = measure_losses(model, builder.for_checks(train_set), shuffle=True)
    stored = run.predictions_file("dev", step_name(step) if step else "tuned")
    on_dev = tuned.predict(tuned.fitting(dev), "Decoding dev") if decode_dev else load_predictions(stored)
    baseline = None if untrained else load_predictions(run.predictions_file("dev", "baseline"))
    found = diagnose_model(tuned, splits.train, on_dev, baseline, base_on_silence, losses, report["guard"])
    return advise(found, report)


def _base_on_silence(run: Run, recipe: Recipe, task: Task) -> list[str]:
    try:
        base = open_bases(run.base_folders(), recipe)
    except EartuneError as error:
        say(f"The base is not tried on silence. {error}")
        return []
    answers = answers_to_silence(Predictor(base, recipe, task, builtin=True))
    base.release()
    return answers
