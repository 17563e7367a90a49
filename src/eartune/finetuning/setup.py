"""From a loaded model to one that is ready to train, with no setting left open."""

import time
from dataclasses import replace
from typing import Any

import torch

from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import model_files
from eartune.core.errors import UsageError
from eartune.decoding.generation import needed_rate
from eartune.evaluation.held_out import HeldOut
from eartune.evaluation.predict import Predictor
from eartune.finetuning.context import Context
from eartune.finetuning.distributed.coordinator import Coordinator
from eartune.finetuning.examples import ExampleBuilder
from eartune.finetuning.inputs import RunInputs
from eartune.finetuning.keeping import Keeper, has_something_to_keep
from eartune.finetuning.style import should_fold
from eartune.models.adapt.parts import describe_parts, trainable
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.encoder_cache import open_cache
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.asking import shared_asking
from eartune.recipe.resolved import Resolved
from eartune.recipe.schema import Recipe
from eartune.results.checks import Checks, make_check
from eartune.results.report import Workload
from eartune.runs.run import Run
from eartune.runs.splits import Splits
from eartune.training.defaults import choose_windows, resolve
from eartune.training.distributed.ranks import Ranks
from eartune.training.distributed.shards import as_if_sharded
from eartune.training.examples import TrainSet
from eartune.training.loop import Trainer, prepare_model
from eartune.training.pack_size import fit_pack_size

_LEAST_TOKENS_PER_SECOND = 10


def searches_prompts(model: SpeechLM, inputs: RunInputs) -> bool:
    """A new connector has no habits for a prompt to steer, and Whisper reads no prompt."""
    return (
        model.processor.follows_prompts
        and not model.untrained
        and inputs.prompt_is_open
        and inputs.recipe.sweep.prompts > 1
    )


def set_up(
    run: Run, inputs: RunInputs, coordinator: Coordinator, model: SpeechLM, sweep: dict[str, Any] | None = None
) -> Context:
    """`sweep` is the result of a prompt search. Nothing is written."""
    ranks, chosen_prompt = coordinator.ranks, sweep["prompt"] if sweep else None
    splits, task, checks = inputs.splits, inputs.task, inputs.checks
    asked = inputs.recipe if chosen_prompt is None else inputs.recipe.replace({"prompt": chosen_prompt})
    if ranks.sharded and asked.llm.quantize:
        raise UsageError("4-bit weights cannot be sharded. Use --parallel ddp, or leave llm.quantize off.")
    _check_model(model, splits, checks)
    asked = asked.replace({"keep.enabled": has_something_to_keep(model, inputs, asked)})
    asked = choose_windows(model, asked, task.running_text)
    fold = should_fold(Predictor(model, asked, task, builtin=True), splits, checks)
    started = time.perf_counter()
    builder = ExampleBuilder(model, splits, task, asked, fold)
    train_set = builder.train_set(checks)
    rate = max(
        _LEAST_TOKENS_PER_SECOND,
        model.info.tokens_per_second or 0,
        needed_rate(train_set.target_lengths, train_set.seconds),
    )
    recipe = resolve(
        model, train_set, asked.with_defaults({"decode.tokens_per_second": rate}), task.acoustic, task.transcribes
    )
    torch.manual_seed(recipe.seed)
    prepare_model(model, train_set, recipe)
    with as_if_sharded(model, ranks.sharded):
        recipe = recipe.with_defaults({"train.tokens_per_pack": fit_pack_size(model, train_set, recipe)})
    # From here on the baseline too is decoded under the limits that the tuned model will have.
    model.info = trained_info(model, train_set, recipe, chosen_prompt or task.default_prompt(splits.train))
    trainer, encoder = make_trainer(model, train_set, recipe, ranks)
    seconds = time.perf_counter() - started
    predictor, held_out = Predictor(model, recipe, task, encoder), HeldOut(splits, task, chosen_prompt is not None)
    held_out.require_fit(predictor, checks)
    # The processor has warned already.
    for own, used in model.processor.stand_ins.items():
        checks.append(make_check("language", "warning", f"The model has no language {own!r}, so it ran as {used!r}."))
    return Context(
        run=run,
        inputs=inputs,
        coordinator=coordinator,
        model=model,
        recipe=recipe,
        trainer=trainer,
        predictor=predictor,
        held_out=held_out,
        checked=builder.for_checks(train_set),
        sweep=sweep,
        workload=_workload(run, model, recipe, trainer, ranks.size),
        keeper=Keeper(model, inputs, recipe, held_out.guards_export) if recipe.keep.enabled else None,
        seconds=seconds,
        ready_at=time.perf_counter(),
    )


def make_trainer(model: SpeechLM, train_set: TrainSet, recipe: Resolved, ranks: Ranks) -> tuple[Trainer, AudioEncoder]:
    """The trainer, and the encoder for decoding, which shares its cache."""
    frozen = not trainable(model.parts()["encoder"])
    # An encoder that will train is still frozen while the connector is aligned.
    cache = open_cache(model, recipe) if frozen or recipe.connector.align_epochs else None
    trainer = Trainer(model, train_set, AudioEncoder(model, cache, training=True), recipe, ranks)
    return trainer, AudioEncoder(model, cache if frozen else None)


def trained_info(model: SpeechLM, train_set: TrainSet, recipe: Recipe, derived_prompt: str | None) -> ModelInfo:
    asking = {"prompt": recipe.prompt} | shared_asking([example.request for example in train_set.examples])
    # No tool could detect a language that runs under another's code.
    borrows = bool(model.processor.stand_ins)
    info = ModelInfo(
        task=recipe.task,
        target_field=recipe.target_field,
        prompt=asking["prompt"],
        system_prompt=asking.get("system_prompt"),
        prompt_was_derived=asking["prompt"] == derived_prompt,
        language=asking.get("language"),
        tokens_per_second=recipe.decode.tokens_per_second,
        labels=list(recipe.labels) if recipe.labels else None,
        positive=recipe.positive,
        pins_language=not recipe.keep.gates or borrows or (bool(model.info.task) and model.info.pins_language),
    )
    # A published model knows clips as long as its window. A composed one knows only what it trained on.
    if model.untrained or model.info.longest_seconds:
        return replace(info, longest_seconds=max(model.info.longest_seconds or 0, float(train_set.seconds.max())))
    return info


def _check_model(model: SpeechLM, splits: Splits, checks: Checks) -> None:
    checks.add("loading", "passed", "Every tensor of the base was loaded, and none was left random.")
    if model.unpackable:
        checks.add("fast_path", "warning", f"This model runs in padded batches, which is slower: {model.unpackable}.")
    else:
        checks.add("fast_path", "passed", "Packed and cached logits equal the model's own, and rows are isolated.")
    if not model.processor.follows_prompts and len({example.prompt for example in splits.train}) > 1:
        checks.add("prompts", "warning", "The rows have different prompts, and this model does not read prompts.")


def weight_bytes(model: SpeechLM) -> int:
    return sum(parameter.nbytes for parameter in model.parameters())


def _workload(run: Run, model: SpeechLM, recipe: Resolved, trainer: Trainer, devices: int) -> Workload:
    trained = sum(parameter.nbytes for parameter in trainable(model).values())
    base = sum(file.stat().st_size for source in model.sources for file in model_files(source))
    # The candidates, the start, a mean of up to four of those, and a state with two moments that exists twice while it
    # is replaced. Then the export.
    disk = (recipe.train.evaluations + 1 + 4 + 6) * trained + max(base, weight_bytes(model))
    return Workload(
        rows=len(trainer.train_set.examples),
        hours=float(trainer.train_set.seconds.sum()) / 3600,
        parts=describe_parts(model, recipe),
        steps=len(trainer.schedule),
        epochs=recipe.train.epochs,
        tokens_per_step=recipe.train.tokens_per_step,
        tokens_per_pack=recipe.speed.tokens_per_pack or recipe.train.tokens_per_step,
        batching="padded batches" if model.unpackable else "packs",
        device=f"{model.compute.name}, {model.compute.precision}",
        devices=devices,
        engine=recipe.engine,
        disk_gb=disk / 1e9,
        free_disk_gb=run.free_bytes() / 1e9,
    )
