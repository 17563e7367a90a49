"""Training by eartune and by the plain loop."""

import tempfile
import time
from pathlib import Path
from typing import Any

import plain_loop
import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from eartune.core.records import TRANSCRIBE
from eartune.evaluation.checks import measure_losses
from eartune.finetuning.context import Context
from eartune.finetuning.distributed.coordinator import Coordinator
from eartune.finetuning.inputs import RunArgs, RunInputs
from eartune.finetuning.setup import set_up
from eartune.models.adapt.parts import trainable
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.loading import open_bases
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.load import save_recipe
from eartune.recipe.schema import Recipe
from eartune.results.checks import Checks
from eartune.runs.run import Run
from eartune.runs.splits import Splits
from eartune.tasks.registry import get_task
from sides.matmul import useful_flops
from sides.stopwatch import Figures, Stopwatch
from sides.work import Work

# What the other sides train, on the references as they are written.
_ALIKE = {
    "prompt": TRANSCRIBE,
    "data.fold_case": False,
    "keep.enabled": False,
    "encoder.train": "frozen",
    "lora.targets": "attention",
    "train.evaluations": 1,
}


def by_eartune(work: Work, settings: dict[str, Any] | None = None) -> Figures:
    """The time covers sizing the packs, the encoder cache, the connector's alignment, the steps and the checkpoints."""
    recipe = work.recipe(_ALIKE | {"train.epochs": work.epochs} | (settings or {}))
    model = open_bases(work.model, recipe)
    # PEFT's first LoRA spends seconds on imports, which no side is charged for.
    plain_loop.add_lora(torch.nn.ModuleDict({"q_proj": torch.nn.Linear(1, 1)}))
    stopwatch, updates = Stopwatch(model.compute.device), []
    with tempfile.TemporaryDirectory() as run:
        with stopwatch.running():
            setup = _set_up(work, model, recipe)
        first_loss, set_up_seconds = _first_loss(setup), stopwatch.seconds
        with register_optimizer_step_post_hook(lambda *_: updates.append(stopwatch.now())), stopwatch.running():
            setup.trainer.train(Run(Path(run)), lambda step: {})
    schedule = setup.trainer.schedule
    figures = {"tokens": schedule.tokens, "set_up_seconds": set_up_seconds, "steps": len(schedule)}
    figures["window"] = setup.recipe.encoder.window
    if len(schedule) > 1 and not trainable(model.parts()["encoder"]):
        # The alignment's updates come first. From the first real update to the last lie all steps but one.
        flops = sum(useful_flops(model, setup.trainer.train_set, samples) for samples in schedule.steps_after(1))
        figures["gigaflops"] = flops / 1e9 / (updates[-1] - updates[-len(schedule)])
    return stopwatch.figures(first_loss=first_loss, trained=count_trained(model), **figures)


def by_plain_loop(work: Work, bucketed: bool = False, train_encoder: bool = False) -> Figures:
    # The connector then starts as eartune's does.
    torch.manual_seed(0)
    model = plain_loop.PlainModel.for_training(*work.model, work.compute, train_encoder=train_encoder)
    return time_plain_loop(model, work, bucketed)


def time_plain_loop(model: Any, work: Work, bucketed: bool = False) -> Figures:
    with torch.no_grad():
        first_loss = model.eval().loss(model.collate(work.examples[:1], with_targets=True)).item()
    stopwatch = Stopwatch(work.compute.device)
    with stopwatch.running():
        lengths = list(map(model.count_tokens, work.examples, work.samples)) if bucketed else None
        plain_loop.train(model, work.examples, work.epochs, work.loader_workers, lengths)
    return stopwatch.figures(first_loss=first_loss, trained=count_trained(model))


def train_run(work: Work, run: Path) -> None:
    """A run with default settings that keeps all of its checkpoints, and exports the last."""
    recipe = work.recipe({"prompt": TRANSCRIBE, "data.fold_case": False, "train.evaluations": 4})
    run.mkdir()
    setup = _set_up(work, open_bases(work.model, recipe), recipe)
    save_recipe(setup.recipe, run / "recipe.yaml")
    setup.trainer.train(Run(run), lambda step: {})
    setup.model.export(Run(run).model)


def count_trained(model: torch.nn.Module) -> int:
    return sum(parameter.numel() for parameter in trainable(model).values())


def _set_up(work: Work, model: SpeechLM, recipe: Recipe) -> Context:
    """As `finetune` does, on rows that are read already and with no held-out set."""
    samples = {example.audio[0]: count for example, count in zip(work.examples, work.samples, strict=True)}
    inputs = RunInputs(
        args=RunArgs(names=[], train=[], held_out={}, rival=None, keep=[], recipe=recipe),
        bases=list(work.model),
        rivals=[],
        splits=Splits([work.examples], [None], {}, samples),
        task=get_task("asr"),
        recipe=recipe,
        checks=Checks(),
        prompt_is_open=False,
        started=time.perf_counter(),
    )
    return set_up(Run(work.scratch), inputs, Coordinator(), model)


def _first_loss(setup: Context) -> float:
    """Of the first row before any update, which shows whether two sides compute the same thing."""
    encoder = AudioEncoder(setup.model, training=True)
    return float(measure_losses(setup.model, setup.trainer.train_set.examples[:1], encoder).own_audio.mean())
