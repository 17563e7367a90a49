"""`eartune data`: check, compare and reshape data sets. Each verb imports its work late, to keep `--help` quick."""

from collections import defaultdict
from typing import Annotated, Any

import typer

from eartune.cli.options import ColumnNames, SkipBad
from eartune.cli.output import JsonFlag, emit
from eartune.core.errors import UsageError
from eartune.core.progress import say
from eartune.data.columns import parse_columns
from eartune.data.problems import count_of, list_problems

app = typer.Typer(help="Check, convert and reshape data sets.", no_args_is_help=True)

Source = Annotated[str, typer.Argument(help="A manifest, table, parquet file, folder or hf://OWNER/NAME/SPLIT.")]
Out = Annotated[str, typer.Argument(help="The manifest to write.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an output that exists, even the input.")]
TargetField = Annotated[str, typer.Option(help="The field that a model should learn to write.")]

_SHOWN = 8


@app.command()
def check(
    source: Source,
    target_field: TargetField = "text",
    unlabelled: Annotated[bool, typer.Option("--unlabelled", help="Rows need no target.")] = False,
    train: Annotated[str | None, typer.Option(help="A training set to compare labels and metadata with.")] = None,
    column: ColumnNames = None,
    as_json: JsonFlag = False,
) -> None:
    """Decode every clip, name every bad row, and describe the rest. Exits 1 if a row is bad."""
    from eartune.workflows.data import data_check

    field = None if unlabelled else target_field
    summary = data_check(source, target_field=field, train=train, columns=parse_columns(column))
    emit(summary, _describe_check(summary), as_json)
    if summary["problems"]:
        say(f"Error: {summary['file']} has {count_of(len(summary['problems']), 'bad row')}.")
        raise typer.Exit(1)


@app.command()
def leaks(
    train: Annotated[str, typer.Option(help="The training set.")],
    test: Annotated[str, typer.Option(help="The held-out set.")],
    ngram: Annotated[int, typer.Option(help="This many words in a row count as shared text.")] = 8,
    column: ColumnNames = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the recordings, wording and speakers that two sets share. Exits 1 if they share audio."""
    from eartune.workflows.data import data_leaks

    found = data_leaks(train, test, ngram=ngram, columns=parse_columns(column))
    emit(found, _describe_leaks(found), as_json)
    if found["leaked_test_rows"]["audio"]:
        say(f"Error: audio of {test} is also in {train}. Remove those training rows; finetune leaves them out.")
        raise typer.Exit(1)


@app.command()
def convert(
    source: Source,
    out: Out,
    column: ColumnNames = None,
    skip_bad: SkipBad = False,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Write any data set as a checked NeMo manifest."""
    from eartune.workflows.data import data_convert

    _report(data_convert(source, out, columns=parse_columns(column), skip_bad=skip_bad, overwrite=overwrite), as_json)


@app.command()
def split(
    source: Source,
    out: Annotated[str, typer.Option(help="The folder for train.json, dev.json and test.json.")],
    dev: Annotated[float, typer.Option(help="The share of rows for dev.")] = 0.1,
    test: Annotated[float, typer.Option(help="The share of rows for test.")] = 0.1,
    by: Annotated[str | None, typer.Option(help="Keep this field's values apart, in place of speakers.")] = None,
    stratify: Annotated[str | None, typer.Option(help="Keep the proportions of this field's values.")] = None,
    seed: Seed = 0,
    column: ColumnNames = None,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Split a data set so that no speaker is on two sides."""
    from eartune.workflows.data import data_split

    columns = parse_columns(column)
    written = data_split(
        source, out, dev=dev, test=test, by=by, stratify=stratify, seed=seed, columns=columns, overwrite=overwrite
    )
    _report(written, as_json)


@app.command()
def shuffle(
    source: Source,
    out: Out,
    seed: Seed = 0,
    column: ColumnNames = None,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Put the rows in random order."""
    from eartune.workflows.data import data_shuffle

    _report(data_shuffle(source, out, seed=seed, columns=parse_columns(column), overwrite=overwrite), as_json)


@app.command()
def subset(
    source: Source,
    out: Out,
    rows: Annotated[int | None, typer.Option(help="Keep at most this many rows.")] = None,
    hours: Annotated[float | None, typer.Option(help="Keep at most this many hours.")] = None,
    per: Annotated[str | None, typer.Option(help="Apply the limits to each value of this field.")] = None,
    where: Annotated[list[str] | None, typer.Option(metavar="FIELD=VALUE", help="Keep only such rows.")] = None,
    seed: Seed = 0,
    column: ColumnNames = None,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Keep a random part: by count, by hours, by class, or with a cap for each group."""
    from eartune.workflows.data import data_subset

    wanted = defaultdict(list)
    for condition in where or ():
        field, equals, value = condition.partition("=")
        if not equals:
            raise UsageError(f"--where takes FIELD=VALUE, such as lang=en, not {condition!r}.")
        wanted[field].append(value)
    columns = parse_columns(column)
    written = data_subset(
        source, out, rows=rows, hours=hours, per=per, where=wanted, seed=seed, columns=columns, overwrite=overwrite
    )
    _report(written, as_json)


@app.command()
def mix(
    sources: Annotated[list[str], typer.Argument(help="Data sets with their shares of the rows, such as a.json:0.6.")],
    out: Annotated[str, typer.Option(help="The manifest to write.")],
    rows: Annotated[int | None, typer.Option(help="Rows to write. By default, as many as the sets have.")] = None,
    seed: Seed = 0,
    column: ColumnNames = None,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Blend data sets in given proportions."""
    from eartune.workflows.data import data_mix

    _report(data_mix(sources, out, rows=rows, seed=seed, columns=parse_columns(column), overwrite=overwrite), as_json)


@app.command()
def prompt(
    source: Source,
    out: Out,
    template: Annotated[list[str], typer.Option(help="Text with {field} or {labels}. Of several, each row gets one.")],
    target_field: TargetField = "text",
    labels_from: Annotated[str | None, typer.Option(help="The data set whose labels {labels} lists.")] = None,
    seed: Seed = 0,
    column: ColumnNames = None,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Give each row a prompt that is made from its fields."""
    from eartune.workflows.data import data_prompt

    written = data_prompt(
        source,
        out,
        template,
        target_field=target_field,
        labels_from=labels_from,
        seed=seed,
        columns=parse_columns(column),
        overwrite=overwrite,
    )
    _report(written, as_json)


@app.command()
def perturb(
    source: Source,
    out: Out,
    speed: Annotated[list[float] | None, typer.Option(help="A speed for one copy. By default 0.9, 1 and 1.1.")] = None,
    snr: Annotated[float | None, typer.Option(help="Add white noise this many decibels below the speech.")] = None,
    seed: Seed = 0,
    column: ColumnNames = None,
    skip_bad: SkipBad = False,
    overwrite: Overwrite = False,
    as_json: JsonFlag = False,
) -> None:
    """Write faster, slower or noisier copies of every clip."""
    from eartune.workflows.data.perturb import DEFAULT_SPEEDS, data_perturb

    speeds, columns = speed or DEFAULT_SPEEDS, parse_columns(column)
    written = data_perturb(
        source, out, speeds=speeds, snr=snr, seed=seed, columns=columns, skip_bad=skip_bad, overwrite=overwrite
    )
    _report(written, as_json)


@app.command()
def prepare(
    name: Annotated[str | None, typer.Argument(help="The benchmark. Leave it out to list them.")] = None,
    out: Annotated[str | None, typer.Option(help="A new folder for the manifests and the audio.")] = None,
    language: Annotated[str | None, typer.Option(help="For fleurs and covost2.")] = None,
    rows: Annotated[int | None, typer.Option(help="At most this many rows in each split, from all shards.")] = None,
    copy: Annotated[str | None, typer.Option("--from", help="A copy of the repository, in place of the Hub.")] = None,
    annotations: Annotated[str | None, typer.Option(help="For slurp: the folder of its official labels.")] = None,
    seed: Seed = 0,
    as_json: JsonFlag = False,
) -> None:
    """Download a public benchmark, and write it with sound splits, labels and prompts."""
    from eartune.data.catalog.declaration import load_catalog
    from eartune.workflows.data import data_prepare

    if name is None:
        catalog = load_catalog()
        lines = (f"{key:15} {entry.task:15} {entry.trap}" for key, entry in catalog.items())
        emit({"benchmarks": catalog}, "\n".join(lines), as_json)
    elif out is None:
        raise UsageError("say where to write the benchmark, with --out FOLDER.")
    else:
        _report(
            data_prepare(name, out, language=language, rows=rows, copy=copy, annotations=annotations, seed=seed),
            as_json,
        )


def _remarks(result: dict[str, Any]) -> list[str]:
    return [*result.get("notes", ()), *(f"Warning: {warning}" for warning in result.get("warnings", ()))]


def _report(result: dict[str, Any], as_json: bool) -> None:
    files = result["splits"].values() if "splits" in result else [result]
    lines = [f"Wrote {count_of(file['rows'], 'row')} to {file['file']}." for file in files]
    emit(result, "\n".join([*lines, *_remarks(result)]), as_json)


def _describe_check(summary: dict[str, Any]) -> str:
    durations = ", ".join(f"{name} {seconds:g}" for name, seconds in summary["durations"].items())
    length = f"{summary['hours']:.2f} hours" if summary["hours"] >= 1 else f"{summary['seconds'] / 60:.1f} minutes"
    speakers = count_of(summary["speakers"], "speaker") if summary["speakers"] else "no speaker names"
    lines = [f"{count_of(summary['rows'], 'good row')}, {length}, {speakers}", f"seconds: {durations}"]
    for field, sizes in summary["groups"].items():
        shown = [f"{value[:40] or '(none)'} {count:,}" for value, count in list(sizes.items())[:_SHOWN]]
        lines.append(
            f"{field}: {', '.join(shown)}" + (f" and {len(sizes) - _SHOWN} more" if len(sizes) > _SHOWN else "")
        )
    lines += _remarks(summary)
    if problems := [(problem["line"], problem["message"]) for problem in summary["problems"]]:
        lines += ["Bad rows:", *list_problems(problems)]
    return "\n".join(lines)


def _describe_leaks(found: dict[str, Any]) -> str:
    lines = []
    for kind, count in found["leaked_test_rows"].items():
        lines.append(f"{kind}: {count:,} of {count_of(found['test_rows'], 'test row')} also in train")
        shown = [leak for leak in found["leaks"] if leak["kind"] == kind][:_SHOWN]
        lines += [
            f"  test line {leak['test_line']}, train line {leak['train_line']}: {leak['detail']}" for leak in shown
        ]
    if found["leaked_test_rows"]["text"]:
        lines.append("Shared text is normal where the vocabulary is closed, as with digits, commands and labels.")
    if found["leaks"]:
        lines.append("--json lists every leak.")
    return "\n".join(lines)
