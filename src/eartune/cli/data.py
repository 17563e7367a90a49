"""`eartune data`: check, compare and reshape data sets."""

from collections import defaultdict
from typing import Annotated, Any

import typer

import eartune
from eartune.cli.command import Output, arguments, command, parse_pairs
from eartune.core.errors import UsageError
from eartune.core.progress import logger
from eartune.data.problems import count_of, list_problems

Source = Annotated[str, typer.Argument(help="A manifest, table, parquet file, folder or hf://OWNER/NAME/SPLIT.")]
Out = Annotated[str, typer.Argument(help="The manifest to write.")]
TargetField = Annotated[str, typer.Option(help="The field that a model should learn to write.")]

_SHOWN = 8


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
    return Output(summary, _describe_check(summary), failed=bool(problems))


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
    return Output(found, _describe_leaks(found), failed=bool(shared))


@command("columns", "skip_bad", "overwrite")
def convert(source: Source, out: Out, **options: Any) -> Output:
    """Write any data set as a checked NeMo manifest."""
    return _written(eartune.data_convert(**arguments(locals())))


@command("seed", "columns", "overwrite")
def split(
    source: Source,
    out: Annotated[str, typer.Option(help="The folder for train.json, dev.json and test.json.")],
    dev: Annotated[float, typer.Option(help="The share of rows for dev.")] = 0.1,
    test: Annotated[float, typer.Option(help="The share of rows for test.")] = 0.1,
    by: Annotated[str | None, typer.Option(help="Keep this field's values apart, in place of speakers.")] = None,
    stratify: Annotated[str | None, typer.Option(help="Keep the proportions of this field's values.")] = None,
    **options: Any,
) -> Output:
    """Split a data set so that no speaker is on two sides."""
    return _written(eartune.data_split(**arguments(locals())))


@command("seed", "columns", "overwrite")
def shuffle(source: Source, out: Out, **options: Any) -> Output:
    """Put the rows in random order."""
    return _written(eartune.data_shuffle(**arguments(locals())))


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
    return _written(eartune.data_subset(**given | {"where": wanted}))


@command("seed", "columns", "overwrite")
def mix(
    sources: Annotated[list[str], typer.Argument(help="Data sets with their shares of the rows, such as a.json:0.6.")],
    out: Annotated[str, typer.Option(help="The manifest to write.")],
    rows: Annotated[int | None, typer.Option(help="Rows to write. By default, as many as the sets have.")] = None,
    **options: Any,
) -> Output:
    """Blend data sets in given proportions."""
    return _written(eartune.data_mix(**arguments(locals())))


@command("seed", "columns", "overwrite")
def prompt(
    source: Source,
    out: Out,
    templates: Annotated[
        list[str], typer.Option("--template", help="Text with {field} or {labels}. Of several, each row gets one.")
    ],
    target_field: TargetField = "text",
    labels_from: Annotated[str | None, typer.Option(help="The data set whose labels {labels} lists.")] = None,
    **options: Any,
) -> Output:
    """Give each row a prompt that is made from its fields."""
    return _written(eartune.data_prompt(**arguments(locals())))


@command("seed", "columns", "skip_bad", "overwrite")
def perturb(
    source: Source,
    out: Out,
    speeds: Annotated[
        list[float] | None, typer.Option("--speed", help="A speed for one copy. By default 0.9, 1 and 1.1.")
    ] = None,
    snr: Annotated[float | None, typer.Option(help="Add white noise this many decibels below the speech.")] = None,
    **options: Any,
) -> Output:
    """Write faster, slower or noisier copies of every clip."""
    return _written(eartune.data_perturb(**arguments(locals())))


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
    return _written(eartune.data_prepare(**given))


VERBS = (check, leaks, convert, split, shuffle, subset, mix, prompt, perturb, prepare)


def _remarks(result: dict[str, Any]) -> list[str]:
    return [*result.get("notes", ()), *(f"Warning: {warning}" for warning in result.get("warnings", ()))]


def _written(result: dict[str, Any]) -> Output:
    files = result["splits"].values() if "splits" in result else [result]
    lines = [f"Wrote {count_of(file['rows'], 'row')} to {file['file']}." for file in files]
    return Output(result, "\n".join([*lines, *_remarks(result)]))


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
