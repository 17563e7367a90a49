"""`ensemble`, `distill` and `average`, which combine models."""

from pathlib import Path
from typing import Annotated, Any

import typer

import eartune
from eartune.cli.command import ASKING, Output, RunFolder, arguments, command
from eartune.cli.finetune import run_output
from eartune.reporting.terminal import describe_average, describe_ensemble

Speeds = Annotated[
    list[float] | None,
    typer.Option("--speed", help="Repeatable. Default: 1, and also 0.95 and 1.05 with fewer than three models."),
]


@command(*ASKING, "target_field", "normalizer", "columns", "skip_bad", "overwrite", describe=describe_ensemble)
def ensemble(
    models: Annotated[list[str], typer.Option("--model", help="A model folder, a run or a Hub name. Repeatable.")],
    data: Annotated[str, typer.Option(help="Recordings. With references, the vote is scored.")],
    out: Annotated[Path, typer.Option(help="The vote's predictions file. Repeat the command to resume it.")],
    speeds: Speeds = None,
) -> None:
    """Transcribe with several models, or at several speeds, and vote on each word."""


@command(*ASKING, "normalizer", "epochs", "seed", "skip_bad")
def distill(
    teachers: Annotated[list[str], typer.Option("--teacher", help="A model that labels the audio. Repeatable.")],
    unlabelled: Annotated[str, typer.Option(help="Recordings that are in none of the other sets.")],
    train: Annotated[list[str], typer.Option(metavar="DATA[:WEIGHT]", help="What the teachers were trained on.")],
    dev: Annotated[str, typer.Option(help="Chooses the checkpoint, so it needs real references.")],
    out: RunFolder,
    test: Annotated[str | None, typer.Option(help="Decoded once, for the verdict.")] = None,
    guard: Annotated[str | None, typer.Option(help="General speech that must not get worse.")] = None,
    keep: Annotated[list[str] | None, typer.Option(metavar="AUDIO", help="As for finetune. Repeatable.")] = None,
    specialize: Annotated[bool, typer.Option("--specialize", help="As for finetune.")] = False,
    rival: Annotated[str | None, typer.Option(help="As for finetune.")] = None,
    speeds: Speeds = None,
    min_agreement: Annotated[float, typer.Option(help="The share of words that must match the vote.")] = 0.9,
    share: Annotated[float | None, typer.Option(help="Model-labelled rows' share of training.")] = None,
    model: Annotated[str | None, typer.Option(help="The student. Default: the first teacher.")] = None,
    encoder: Annotated[str | None, typer.Option(help="Or a new student: a Whisper model, joined to --llm.")] = None,
    llm: Annotated[str | None, typer.Option(help="A causal language model, for --encoder.")] = None,
    **options: Any,
) -> Output:
    """Label unseen audio by a vote, and train one model on it beside your real references."""
    return run_output(eartune.distill(**arguments(locals())), out)


@command(describe=describe_average)
def average(
    run: Annotated[Path, typer.Argument(help="A finished run.")],
    out: Annotated[Path, typer.Option(help="A new folder for the model.")],
    steps: Annotated[
        list[int] | None, typer.Option("--step", help="Repeatable. Default: the best three on dev.")
    ] = None,
    base_weight: Annotated[float, typer.Option(help="The base model's share. 0.5 undoes much forgetting.")] = 0.0,
    score: Annotated[bool, typer.Option(help="Compare it with the run's model, on the run's dev and guard.")] = True,
) -> None:
    """Average a run's checkpoints into one model."""
