"""The verbs that need only prediction files: score, compare and rover."""

from pathlib import Path
from typing import Annotated, Any

import typer

import eartune
from eartune.cli.options import ColumnNames, NormalizerName, TargetField, parse_pairs
from eartune.cli.output import JsonFlag, emit

app = typer.Typer(no_args_is_help=True)

TaskName = Annotated[
    str, typer.Option("--task", help="asr, translation, qa, classification, multilabel, detection or regression.")
]
MetricName = Annotated[str | None, typer.Option(help="The headline metric, such as cer, chrf or macro_f1.")]
Labels = Annotated[list[str] | None, typer.Option("--label", help="Repeat for each label. Default: those in the file.")]
Synonyms = Annotated[list[str] | None, typer.Option("--synonym", metavar="WORDING=LABEL", help="Repeatable.")]
Positive = Annotated[str | None, typer.Option(help="For detection, the label that a high label_score means.")]


@app.command()
def score(
    predictions: Annotated[Path, typer.Argument(help="Rows with a reference and pred_text.")],
    task: TaskName = "asr",
    target_field: TargetField = None,
    normalizer: NormalizerName = None,
    metric: MetricName = None,
    by: Annotated[list[str] | None, typer.Option(help="Break the score down by duration or any field.")] = None,
    labels: Labels = None,
    synonyms: Synonyms = None,
    positive: Positive = None,
    columns: ColumnNames = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a predictions file, with a 95% interval."""
    from eartune.results.terminal import describe_score

    options = _options(target_field, normalizer, columns, metric, labels, synonyms, positive)
    result = eartune.score(predictions, task=task, by=by or (), **options)
    emit(result, describe_score(result), as_json)


@app.command()
def compare(
    baseline: Path,
    tuned: Path,
    task: TaskName = "asr",
    target_field: TargetField = None,
    normalizer: NormalizerName = None,
    metric: MetricName = None,
    labels: Labels = None,
    synonyms: Synonyms = None,
    positive: Positive = None,
    columns: ColumnNames = None,
    as_json: JsonFlag = False,
) -> None:
    """Test whether one system is better than another on the same rows."""
    from eartune.results.terminal import describe_change

    options = _options(target_field, normalizer, columns, metric, labels, synonyms, positive)
    result = eartune.compare(baseline, tuned, task=task, **options)
    emit(result, describe_change(result), as_json)


@app.command()
def rover(
    predictions: Annotated[list[Path], typer.Argument(help="Three or more systems' predictions for the same rows.")],
    out: Annotated[Path, typer.Option(help="Where to write the vote, as JSON lines.")],
    weights: Annotated[list[float] | None, typer.Option("--weight", help="One for each file, in order.")] = None,
    target_field: TargetField = None,
    normalizer: NormalizerName = None,
    columns: ColumnNames = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace --out if it exists.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Combine several systems' transcripts by voting on each word."""
    from eartune.results.terminal import describe_vote

    options = _options(target_field, normalizer, columns)
    result = eartune.rover(predictions, out=out, weights=weights, overwrite=overwrite, **options)
    emit(result, describe_vote(result), as_json)


def _options(
    target_field: str | None,
    normalizer: str | None,
    columns: list[str] | None,
    metric: str | None = None,
    labels: list[str] | None = None,
    synonyms: list[str] | None = None,
    positive: str | None = None,
) -> dict[str, Any]:
    from eartune.data.columns import parse_columns

    options = {
        "target_field": target_field,
        "normalizer": normalizer,
        "columns": parse_columns(columns),
        "metric": metric,
        "labels": labels,
        "synonyms": parse_pairs("--synonym", synonyms, "furious=anger"),
        "positive": positive,
    }
    return {name: value for name, value in options.items() if value}
