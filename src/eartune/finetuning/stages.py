"""The stages of a run, in order. Whatever finished before a restart is not done again."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from eartune.core.errors import EartuneError
from eartune.core.files import atomic, write_json_lines
from eartune.core.progress import logger, roughly, say
from eartune.evaluation.checks import Losses, check_export, check_listening, check_shortcut, measure_losses
from eartune.evaluation.diagnosis import answers_to_silence, diagnose_model, sample_beside_run
from eartune.evaluation.predict import Predictor
from eartune.evaluation.probe import ProbeFitter
from eartune.evaluation.prompt_search import choose_prompt
from eartune.finetuning.context import Context
from eartune.finetuning.distributed.coordinator import Coordinator
from eartune.finetuning.forecast import forecast_from_run, seconds_left
from eartune.finetuning.inputs import RunInputs
from eartune.finetuning.setup import searches_prompts, set_up
from eartune.finetuning.style import check_style, in_style_of_base
from eartune.models.adapt.four_bit import release_originals
from eartune.models.adapt.parts import trainable
from eartune.models.audio_encoder import AudioEncoder
from eartune.reporting.advice import workload_lines
from eartune.results import wording
from eartune.results.report import Diagnosis, Split
from eartune.results.score import score_rows
from eartune.results.types import Comparison, Score
from eartune.runs.averaging import BASE_STEP, Weights, name_of, step_name
from eartune.runs.run import Run
from eartune.runs.selection import (
    BASE_WEIGHTS,
    Candidate,
    Retention,
    Selection,
    check_selection,
    retention,
    select_checkpoint,
)
from eartune.runs.splits import in_sample_order
from eartune.training.checkpoints import Checkpoints
from eartune.training.distributed.ranks import Ranks
from eartune.training.examples import clips_of

_KEPT_TRAIN_ROWS, _EXPORT_ROWS, _VERIFIED_ROWS = 500, 16, 4
# Beside a fine-tune, a probe must cost next to nothing.
_MOST_PROBE_ROWS, _MOST_PROBE_LABELS = 4000, 100


def begin(run: Run, inputs: RunInputs, fingerprints: dict[str, Any], ranks: Ranks | None) -> Context:
    """Load the model, choose the prompt, resolve the settings, and take the folder."""
    coordinator = Coordinator(ranks)
    model = coordinator.open(inputs.bases, inputs.recipe)
    sweep = run.sweep() if run.has_recipe else None
    if not run.has_recipe and searches_prompts(model, inputs):
        sweep = choose_prompt(model, inputs.recipe, inputs.task, inputs.splits)
    context = set_up(run, inputs, coordinator, model, sweep)
    workload = context.workload
    if workload["free_disk_gb"] < workload["disk_gb"]:
        needs = f"checkpoints and the export need {workload['disk_gb']:.1f} GB"
        cause = f"{needs}, and this disk has room for {workload['free_disk_gb']:.1f} GB."
        raise EartuneError(f"{cause} Free some space, or choose another --out.", run.folder)
    coordinator.send("prepare", context.recipe, context.trainer.train_set, model.info)
    context.predictor.distribute = coordinator.distribute
    # Only now is the folder taken, so that after a failure up to here the settings can change under the same --out.
    run.begin(fingerprints, inputs.bases, inputs.args.recipe, context.recipe, sweep)
    say("\n".join(["Plan", *workload_lines(workload)]))
    return context


def measure_baseline(context: Context) -> tuple[Losses, list[str]]:
    """Decode the held-out sets. Returns the base's losses on dev, and what it writes for silence."""
    model, inputs, examples = context.model, context.inputs, context.checked[:_EXPORT_ROWS]
    encoder = context.predictor.encoder or AudioEncoder(model)
    with encoder.holding(clips_of(examples)):
        for split in inputs.splits.held_out:
            context.decode(split, "baseline")
        losses = measure_losses(model, examples, encoder)
    on_dev = context.held_out.rows["dev", "baseline"]
    _announce("Untrained baseline" if model.untrained else "Baseline", score_rows(inputs.task, on_dev))
    on_silence = answers_to_silence(context.sampler)
    if context.keeper:
        context.keeper.read(context.run, "baseline")
    return losses, on_silence


def consult_base(context: Context) -> None:
    """Take from the base what training needs of it: its style for the labels, and its predictions for the anchor."""
    model, inputs, trainer, started = context.model, context.inputs, context.trainer, time.perf_counter()
    # The style needs no exact reading, so it gets training's cheaper encoder.
    base = replace(context.predictor, encoder=AudioEncoder(model, training=True) if model.padding_memory() else None)
    store = context.run.prediction_store("train", "baseline")
    train_set = in_style_of_base(base, inputs.splits, trainer.train_set, store)
    if not model.untrained:
        check_style(train_set, context.held_out.rows["dev", "baseline"], inputs.task, inputs.checks)
    if context.keeper:
        context.trainer = trainer.with_rows(train_set, context.keeper.anchor(trainer))
        context.workload["steps"] = len(context.trainer.schedule)
        context.consulting_seconds = time.perf_counter() - started


def train(context: Context) -> None:
    """Train, and decode dev at each candidate checkpoint."""
    model, trainer = context.model, context.trainer

    def evaluate(step: int) -> dict[str, float]:
        # After a restart the candidate may be decoded already, and then its time says nothing.
        is_timed = not context.run.predictions_file("dev", name := step_name(step)).exists()
        score = score_rows(context.inputs.task, context.decode("dev", name))
        _announce(f"Step {step}", score)
        if not context.forecast:
            context.forecast = forecast_from_run(context, step)
            if is_timed and (left := seconds_left(context.forecast, step, context.held_out.seconds["dev", name])):
                say(f"At this pace the run has {roughly(left)} left.")
        return {f"dev/{score['metric']}": score["value"]}

    trainer.unsuppress_tokens()
    if context.can_return_to_base:
        model.save_checkpoint(context.run.checkpoint(step_name(BASE_STEP)))
    # A frozen encoder is probed afterwards, from the cache that training filled. One that trains must be probed before.
    if encoder_trains := bool(trainable(model.parts()["encoder"])):
        _fit_probe(context, AudioEncoder(model, training=True), AudioEncoder(model, training=True))
    position = context.coordinator.train(trainer, context.run, evaluate)
    if not encoder_trains:
        _fit_probe(context, trainer.encoder, context.predictor.encoder or AudioEncoder(model))
    skipped = [f"Step {step} was not finite, and was not applied." for step in position.skipped]
    context.inputs.checks.warn_or_pass("finite_loss", skipped, "Every step's loss and gradient were finite.")


def select(context: Context) -> Selection:
    """Load the best candidate by what it decodes on dev, and by what it has kept."""
    checkpoints, held_out, keeper = Checkpoints(context.run, context.model), context.held_out, context.keeper
    guarded, tolerance = "guard" in context.inputs.splits.held_out, context.recipe.guard.tolerance

    def measure(split: Split, weights: Weights) -> Comparison:
        if (split, name := name_of(weights)) not in held_out.rows:
            checkpoints.load_candidate(weights)
            with context.holding_checked(name):
                context.decode(split, name)
        return held_out.compare(split, name)

    def check(weights: Weights) -> Retention:
        if keeper:
            checkpoints.load_candidate(weights)
            keeper.read(context.run, name_of(weights))
        kept = keeper.compare(name_of(weights)) if keeper else None
        return retention(measure("guard", weights) if guarded else None, kept, tolerance)

    selection = select_checkpoint(
        context.trainer.evaluation_steps,
        partial(measure, "dev"),
        check if guarded or keeper else None,
        BASE_WEIGHTS if context.can_return_to_base else (),
        searches=not context.recipe.keep.specialize,
        prefers_base=context.recipe.keep.gates,
    )
    chosen = selection.chosen
    check_selection(selection, tolerance, context.inputs.checks)
    for (split, name), rows in held_out.rows.items():
        if name == chosen.name:
            write_json_lines(context.run.predictions_file(split, "tuned"), rows)
    checkpoints.load_candidate(chosen.weights)
    if len(chosen.weights) > 1:
        checkpoints.save(chosen.name)
    return selection


def check_tuned(context: Context, selection: Selection) -> tuple[Losses, str | None]:
    """The tuned model's losses on dev, and the reason that it must not be exported, if there is one."""
    model, examples, encoder, checks = context.model, context.checked, context.predictor.encoder, context.inputs.checks
    with context.holding_checked(selection.chosen.name):
        losses = measure_losses(model, examples, encoder, shuffle=True)
    if context.recipe.llm.quantize:
        as_trained = measure_losses(model, examples, encoder, four_bit=True)
        check_shortcut("4_bit_training", as_trained, losses, "llm.quantize=false", checks)
    if model.padding_memory():
        as_trained = measure_losses(model, examples, AudioEncoder(model, training=True))
        check_shortcut("training_window", as_trained, losses, "encoder.window=padded", checks)
    listens = check_listening(losses, checks)
    if selection.chosen.gain <= 0:
        return losses, "No checkpoint beat the base on dev"
    if selection.chosen_lost and context.recipe.keep.gates:
        return losses, wording.NOTHING_KEPT
    return losses, None if listens else "The tuned model ignores its audio"


def diagnose(context: Context, chosen: Candidate, base_on_silence: list[str], losses: Losses) -> Diagnosis:
    """Also keeps some rows that really trained, so that the verb can look again without being given the data."""
    splits, rows = context.inputs.splits, context.held_out.rows
    trained = in_sample_order(splits.train, context.inputs.task)[:_KEPT_TRAIN_ROWS]
    write_json_lines(context.run.train_sample, (example.row for example in trained))
    before = None if context.model.untrained else rows["dev", "baseline"]
    sample, after = sample_beside_run(trained, splits), rows["dev", chosen.name]
    return diagnose_model(context.sampler, sample, after, before, base_on_silence, losses, chosen.guard)


def export(context: Context, chosen: Candidate, base: Losses, tuned: Losses) -> Predictor:
    """The model's folder appears only once it has been reloaded and has done what the trained model does.

    Returns the export, loaded. The trained model is released to make room for it.
    """
    model, checks, examples = context.model, context.inputs.checks, context.checked[:_EXPORT_ROWS]
    requests = [example.request for example in examples]
    trained = replace(context.sampler, encoder=context.predictor.encoder)
    with context.holding_checked(chosen.name):
        written = [answer.text for answer in trained.answer(requests, "Checking the export")]
    checks.add("optimizations", "passed", trained.verify(requests, _VERIFIED_ROWS, each=False)["summary"])
    with atomic(context.run.model) as scratch:
        model.export(scratch)
        model.info.save(scratch)
        context.inputs.splits.lineage().save(scratch)
        model.release()
        release_originals(model)
        # No cache from here on: the export has to do all of the work itself.
        exported = context.coordinator.open([scratch], context.recipe.for_loading())
        with (encoder := AudioEncoder(exported)).holding(clips_of(examples)):
            reader = replace(context.sampler, model=exported, encoder=encoder)
            answers = reader.answer(requests, "Checking the export", drafts=written)
            reloaded = measure_losses(exported, examples, encoder).own_audio
        texts = [(before, answer.text) for before, answer in zip(written, answers, strict=True)]
        exact = model.compute.dtype == torch.float32
        check_export(base.own_audio, tuned.own_audio[: len(reloaded)], reloaded, texts, exact, checks)
    return replace(context.predictor, model=exported, encoder=None)


def decode_test(context: Context, exported: Predictor) -> Comparison | None:
    tested = "test" in context.inputs.splits.held_out
    if tested:
        context.decode("test", "tuned", exported)
    exported.model.release()
    return context.held_out.compare("test", "tuned") if tested else None


@contextmanager
def stops_explained() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        logger().warning("Stopped. Run the same command to resume.")
        raise
    except torch.OutOfMemoryError:
        raise EartuneError(
            "the device ran out of memory, though the worst batch had fitted. Repeat the command to resume, with a "
            "lower train.tokens_per_pack or decode.rows unless another program took some."
        ) from None


def _fit_probe(context: Context, train_encoder: AudioEncoder, held_out_encoder: AudioEncoder) -> None:
    inputs, recipe, started = context.inputs, context.recipe, time.perf_counter()
    if not (recipe.probe and inputs.task.scores_labels and len(recipe.labels or ()) <= _MOST_PROBE_LABELS):
        return
    fitter = ProbeFitter(context.model.eval(), inputs.splits, inputs.task, recipe, train_encoder, held_out_encoder)
    try:
        _, context.probe = fitter.fit(["pooled"], _MOST_PROBE_ROWS, context.run.predictions)
        context.probe["seconds"] = time.perf_counter() - started
    except EartuneError as error:
        # The run's own result stands without it.
        inputs.checks.add("probe", "warning", f"No probe was fitted: {error}")


def _announce(what: str, score: Score) -> None:
    say(f"{what}: dev {wording.metric_name(score['metric'])} {wording.amount(score)}")
