"""`eartune data`: check, compare and reshape data sets."""

from collections import defaultdict
from typing import Annotated, Any

import typer

import eartune
from eartune.cli.command import Output, arguments, command, parse_pairs
from eartune.core.errors import UsageError
from eartune.core.progress import logger
from eartune.data.problems import count_of
from eartune.reporting.data import describe_check, describe_leaks, describe_written

Source = Annotated[
    str,
    typer.Argument(help="A manifest, table, parquet file, folder or hf://OWNER/NAME. End it in #SPLIT to choose one."),
]
Out = Annotated[str, typer.Argument(help="The manifest to write.")]
TargetField = Annotated[str, typer.Option(help="The field that a model should learn to write.")]


@command("columns")
def check(
    source: Source,
    target_field: TargetField = "text",
    unlabelled: Annotated[bool, typer.Option("--unlabelled", help="Rows need no target.")] = False,
    train: Annotated[str | None, typer.Option(help="A training set to compare labels and metadata with.")] = None,
    **options: Any,
) -> Output:
    """Decode every clip, name every bad row, and describe the rest. Exits 1 if a row is bad."""
    summary = eartune.data_check(source, target_field=None if unlabelled else target_field, train=train, **options)
    if problems := summary["problems"]:
        logger().error(f"Error: {summary['file']} has {count_of(len(problems), 'bad row')}.")
    return Output(summary, describe_check(summary), failed=bool(problems))


@command("columns")
def leaks(
    train: Annotated[str, typer.Option(help="The training set.")],
    test: Annotated[str, typer.Option(help="The held-out set.")],
    ngram: Annotated[int, typer.Option(help="This many words in a row count as shared text.")] = 8,
    **options: Any,
) -> Output:
    """Find the recordings, wording and speakers that two sets share. Exits 1 if they share audio."""
    found = eartune.data_leaks(**arguments(locals()))
    if shared := found["leaked_test_rows"]["audio"]:
        logger().error(
            f"Error: audio of {test} is also in {train}. Remove those training rows; finetune leaves them out."
        )
    return Output(found, describe_leaks(found), failed=bool(shared))


@command("columns", "skip_bad", "overwrite", describe=describe_written, group="data")
def convert(source: Source, out: Out) -> None:
    """Write any data set as a checked NeMo manifest."""


@command("seed", "columns", "overwrite", describe=describe_written, group="data")
def split(
    source: Source,
    out: Annotated[str, typer.Option(help="The folder for train.json, dev.json and test.json.")],
    dev: Annotated[float, typer.Option(help="The share of rows for dev.")] = 0.1,
    test: Annotated[float, typer.Option(help="The share of rows for test.")] = 0.1,
    by: Annotated[str | None, typer.Option(help="Keep this field's values apart, in place of speakers.")] = None,
    stratify: Annotated[str | None, typer.Option(help="Keep the proportions of this field's values.")] = None,
) -> None:
    """Split a data set so that no speaker is on two sides."""


@command("seed", "columns", "overwrite", describe=describe_written, group="data")
def shuffle(source: Source, out: Out) -> None:
    """Put the rows in random order."""


@command("seed", "columns", "overwrite")
def subset(
    source: Source,
    out: Out,
    rows: Annotated[int | None, typer.Option(help="Keep at most this many rows.")] = None,
    hours: Annotated[float | None, typer.Option(help="Keep at most this many hours.")] = None,
    per: Annotated[str | None, typer.Option(help="Apply the limits to each value of this field.")] = None,
    where: Annotated[list[str] | None, typer.Option(metavar="FIELD=VALUE", help="Keep only such rows.")] = None,
    **options: Any,
) -> Output:
    """Keep a random part: by count, by hours, by class, or with a cap for each group."""
    given, wanted = arguments(locals()), defaultdict(list)
    for condition in where or ():
        for field, value in parse_pairs("--where", [condition], "lang=en").items():
            wanted[field].append(value)
    result = eartune.data_subset(**given | {"where": wanted})
    return Output(result, describe_written(result))


@command("seed", "columns", "overwrite", describe=describe_written, group="data")
def mix(
    sources: Annotated[list[str], typer.Argument(help="Data sets with their shares of the rows, such as a.json:0.6.")],
    out: Annotated[str, typer.Option(help="The manifest to write.")],
    rows: Annotated[int | None, typer.Option(help="Rows to write. By default, as many as the sets have.")] = None,
) -> None:
    """Blend data sets in given proportions."""


@command("seed", "columns", "overwrite", describe=describe_written, group="data")
def prompt(
    source: Source,
    out: Out,
    templates: Annotated[
        list[str], typer.Option("--template", help="Text with {field} or {labels}. Of several, each row gets one.")
    ],
    target_field: TargetField = "text",
    labels_from: Annotated[str | None, typer.Option(help="The data set whose labels {labels} lists.")] = None,
) -> None:
    """Give each row a prompt that is made from its fields."""


@command("seed", "columns", "skip_bad", "overwrite", describe=describe_written, group="data")
def perturb(
    source: Source,
    out: Out,
    speeds: Annotated[
        list[float] | None, typer.Option("--speed", help="A speed for one copy. By default 0.9, 1 and 1.1.")
    ] = None,
    snr: Annotated[float | None, typer.Option(help="Add white noise this many decibels below the speech.")] = None,
) -> None:
    """Write faster, slower or noisier copies of every clip."""


@command("seed")
def prepare(
    name: Annotated[str | None, typer.Argument(help="The benchmark. Leave it out to list them.")] = None,
    out: Annotated[str | None, typer.Option(help="A new folder for the manifests and the audio.")] = None,
    language: Annotated[str | None, typer.Option(help="For fleurs and covost2.")] = None,
    rows: Annotated[int | None, typer.Option(help="At most this many rows in each split, from all shards.")] = None,
    copy: Annotated[str | None, typer.Option("--from", help="A copy of the repository, in place of the Hub.")] = None,
    annotations: Annotated[str | None, typer.Option(help="For slurp: the folder of its official labels.")] = None,
    **options: Any,
) -> Output:
    """Download a public benchmark, and write it with sound splits, labels and prompts."""
    given = arguments(locals())
    from eartune.data.catalog.declaration import load_catalog

    if name is None:
        catalog = load_catalog()
        lines = (f"{key:15} {entry.task:15} {entry.trap}" for key, entry in catalog.items())
        return Output({"benchmarks": catalog}, "\n".join(lines))
    if out is None:
        raise UsageError("say where to write the benchmark, with --out FOLDER.")
    result = eartune.data_prepare(**given)
    return Output(result, describe_written(result))


VERBS = (check, leaks, convert, split, shuffle, subset, mix, prompt, perturb, prepare)
