"""`eval`, which makes predictions, and `score`, `compare` and `rover`, which read them."""

from pathlib import Path
from typing import Annotated

import typer

from eartune.cli.command import ASKING, READING, Model, command
from eartune.reporting.terminal import describe_change, describe_score, describe_vote

ScoredTask = Annotated[
    str, typer.Option("--task", help="asr, translation, qa, classification, multilabel, detection or regression.")
]
MetricName = Annotated[str | None, typer.Option(help="The headline metric, such as cer, chrf or macro_f1.")]
Labels = Annotated[list[str] | None, typer.Option("--label", help="Repeat for each label. Default: those in the file.")]
Synonyms = Annotated[list[str] | None, typer.Option("--synonym", metavar="WORDING=LABEL", help="Repeatable.")]
Positive = Annotated[str | None, typer.Option(help="For detection, the label that a high label_score means.")]


@command("target_field", "normalizer", "columns", describe=describe_score)
def score(
    predictions: Annotated[Path, typer.Argument(help="Rows with a reference and pred_text.")],
    task: ScoredTask = "asr",
    metric: MetricName = None,
    by: Annotated[list[str] | None, typer.Option(help="Break the score down by duration or any field.")] = None,
    labels: Labels = None,
    synonyms: Synonyms = None,
    positive: Positive = None,
) -> None:
    """Score a predictions file, with a 95% interval."""


@command("target_field", "normalizer", "columns", describe=describe_change)
def compare(
    baseline: Path,
    tuned: Path,
    task: ScoredTask = "asr",
    metric: MetricName = None,
    labels: Labels = None,
    synonyms: Synonyms = None,
    positive: Positive = None,
) -> None:
    """Test whether one system is better than another on the same rows."""


@command("target_field", "normalizer", "columns", "overwrite", describe=describe_vote)
def rover(
    predictions: Annotated[list[Path], typer.Argument(help="Three or more systems' predictions for the same rows.")],
    out: Annotated[Path, typer.Option(help="Where to write the vote, as JSON lines.")],
    weights: Annotated[list[float] | None, typer.Option("--weight", help="One for each file, in order.")] = None,
) -> None:
    """Combine several systems' transcripts by voting on each word."""


@command(*READING, *ASKING, "engine", "overwrite", describe=describe_score)
def eval(
    model: Model,
    data: Annotated[str, typer.Option(help="Labelled recordings.")],
    out: Annotated[Path, typer.Option(help="The predictions file. Repeat the command to resume it.")],
    verify: Annotated[
        bool, typer.Option("--verify", help="First decode a sample with each optimization on and off.")
    ] = False,
) -> None:
    """Decode a data set with a model, and score it."""
