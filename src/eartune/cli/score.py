"""`score`, `compare` and `rover`, which need only prediction files."""

from pathlib import Path
from typing import Annotated, Any

import typer

import eartune
from eartune.cli.command import Output, arguments, command, parse_pairs

ScoredTask = Annotated[
    str, typer.Option("--task", help="asr, translation, qa, classification, multilabel, detection or regression.")
]
MetricName = Annotated[str | None, typer.Option(help="The headline metric, such as cer, chrf or macro_f1.")]
Labels = Annotated[list[str] | None, typer.Option("--label", help="Repeat for each label. Default: those in the file.")]
Synonyms = Annotated[list[str] | None, typer.Option("--synonym", metavar="WORDING=LABEL", help="Repeatable.")]
Positive = Annotated[str | None, typer.Option(help="For detection, the label that a high label_score means.")]


@command("target_field", "normalizer", "columns")
def score(
    predictions: Annotated[Path, typer.Argument(help="Rows with a reference and pred_text.")],
    task: ScoredTask = "asr",
    metric: MetricName = None,
    by: Annotated[list[str] | None, typer.Option(help="Break the score down by duration or any field.")] = None,
    labels: Labels = None,
    synonyms: Synonyms = None,
    positive: Positive = None,
    **options: Any,
) -> Output:
    """Score a predictions file, with a 95% interval."""
    result = eartune.score(**_arguments(locals()))
    from eartune.reporting.terminal import describe_score

    return Output(result, describe_score(result))


@command("target_field", "normalizer", "columns")
def compare(
    baseline: Path,
    tuned: Path,
    task: ScoredTask = "asr",
    metric: MetricName = None,
    labels: Labels = None,
    synonyms: Synonyms = None,
    positive: Positive = None,
    **options: Any,
) -> Output:
    """Test whether one system is better than another on the same rows."""
    result = eartune.compare(**_arguments(locals()))
    from eartune.reporting.terminal import describe_change

    return Output(result, describe_change(result))


@command("target_field", "normalizer", "columns", "overwrite")
def rover(
    predictions: Annotated[list[Path], typer.Argument(help="Three or more systems' predictions for the same rows.")],
    out: Annotated[Path, typer.Option(help="Where to write the vote, as JSON lines.")],
    weights: Annotated[list[float] | None, typer.Option("--weight", help="One for each file, in order.")] = None,
    **options: Any,
) -> Output:
    """Combine several systems' transcripts by voting on each word."""
    result = eartune.rover(**arguments(locals()))
    from eartune.reporting.terminal import describe_vote

    return Output(result, describe_vote(result))


def _arguments(options: dict[str, Any]) -> dict[str, Any]:
    return arguments(options | {"synonyms": parse_pairs("--synonym", options.get("synonyms"), "furious=anger") or None})
