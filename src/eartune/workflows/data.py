"""One function for each verb of `eartune data` that checks or reshapes a manifest. Each returns its `--json`."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from eartune.core.errors import EartuneError, UsageError, located, require_positive
from eartune.core.files import StrPath, listed
from eartune.core.records import SAMPLE_RATE, Example
from eartune.data.blend import blend_counts, blend_indices, parse_weighted, seeded
from eartune.data.check import check_source, load_checked
from eartune.data.columns import Columns
from eartune.data.leaks import NGRAM_WORDS, find_leaks
from eartune.data.mismatch import compare_sets, labels_of
from eartune.data.perturb import at_speed
from eartune.data.profile import group_sizes
from eartune.data.read import UniqueNames, read_each, read_examples
from eartune.data.scan import MOST_ROWS, columns_by_source
from eartune.data.select import matching, sample
from eartune.data.sources import source_path
from eartune.data.split import hold_out_shares
from eartune.data.templates import fill
from eartune.data.write import audio_folder_of, claim_manifest, claim_manifests, save_manifest

_MOST_LABELS = 1000
DEFAULT_SPEEDS = (0.9, 1.0, 1.1)


def data_check(
    source: StrPath,
    *,
    target_field: str | None = "text",
    train: StrPath | None = None,
    columns: Columns | None = None,
) -> dict[str, Any]:
    """Describe a data set and list its bad rows. With `train`, also tell how it differs from that set."""
    chosen = columns_by_source([source] if train is None else [source, train], columns)
    checked = check_source(source, target_field, chosen[0])
    if train is not None:
        training = read_examples(train, chosen[1])
        closed_labels = target_field is not None and group_sizes(training, target_field) is not None
        checked.summary["warnings"] += compare_sets(training, checked.examples, target_field, closed_labels)
    return checked.summary


def data_leaks(
    train: StrPath, test: StrPath, *, ngram: int = NGRAM_WORDS, columns: Columns | None = None
) -> dict[str, Any]:
    """List the recordings, wording and speakers that a test set shares with a training set."""
    require_positive(ngram=ngram)
    training, testing = read_each([train, test], columns)
    leaks = find_leaks(training, testing, ngram)
    return {
        "train_rows": len(training),
        "test_rows": len(testing),
        "leaked_test_rows": {
            kind: len({leak.test_index for leak in leaks if leak.kind == kind}) for kind in ("audio", "text", "speaker")
        },
        "leaks": [
            {"kind": leak.kind, "test_line": leak.test_line, "train_line": leak.train_line, "detail": leak.detail}
            for leak in leaks
        ],
    }


def data_convert(
    source: StrPath, out: StrPath, *, columns: Columns | None = None, skip_bad: bool = False, overwrite: bool = False
) -> dict[str, Any]:
    """Check any data set, and write it as a manifest in which every row has a duration.

    Unless the source names its splits, they are all written, and stay marked.
    """
    claim_manifest(out, overwrite, source)
    checked = load_checked(source, target_field=None, columns=columns, skip_bad=skip_bad, every_split=True)
    for example, samples in zip(checked.examples, checked.samples, strict=True):
        example.row["duration"] = example.row.get("duration") or sum(samples) / SAMPLE_RATE
    keep_splits = source_path(source) == os.fspath(source)
    if keep_splits and (splits := list(checked.summary["splits"])):
        checked.summary["notes"].append(f"The rows keep their splits. Name one, as in {out}#{splits[0]}.")
    return checked.summary | save_manifest(out, checked.examples, keep_splits)


def data_split(
    source: StrPath,
    out: StrPath,
    *,
    dev: float = 0.1,
    test: float = 0.1,
    by: str | None = None,
    stratify: str | None = None,
    seed: int = 0,
    columns: Columns | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write train.json, dev.json and test.json into the folder `out`. A share of 0 leaves its file out."""
    if not (min(dev, test) >= 0 and 0 < dev + test < 1):
        raise UsageError("--dev and --test are shares, such as 0.1, and must add up to between 0 and 1.")
    shares = {name: share for name, share in (("test", test), ("dev", dev)) if share}
    files = {name: Path(out, f"{name}.json") for name in ("train", *shares)}
    claim_manifests(list(files.values()), overwrite, [source])
    for name in ("dev", "test"):
        if name not in files and (stale := Path(out, f"{name}.json")).exists():
            raise EartuneError("this is from another split, and its rows may now be in train. Remove it.", stale)
    splits, notes = hold_out_shares(read_examples(source, columns), shares, seed, stratify, by)
    return {"splits": {name: save_manifest(files[name], examples) for name, examples in splits.items()}, "notes": notes}


def data_shuffle(
    source: StrPath, out: StrPath, *, seed: int = 0, columns: Columns | None = None, overwrite: bool = False
) -> dict[str, Any]:
    """Write every row once, in random order."""
    claim_manifest(out, overwrite, source)
    examples = read_examples(source, columns)
    return save_manifest(out, [examples[index] for index in seeded(seed).permutation(len(examples))])


def data_subset(
    source: StrPath,
    out: StrPath,
    *,
    rows: int | None = None,
    hours: float | None = None,
    per: str | None = None,
    where: Mapping[str, str | Collection[str]] | None = None,
    seed: int = 0,
    columns: Columns | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Of the rows that match `where`, write a random `rows` or `hours`: in all, or for each value of `per`."""
    require_positive(rows=rows, hours=hours)
    if rows is None and hours is None and (per or not where):
        raise UsageError("say how much to keep, with --rows or --hours.")
    claim_manifest(out, overwrite, source)
    wanted = {field: listed(values) for field, values in (where or {}).items()}
    return save_manifest(out, sample(matching(read_examples(source, columns), wanted), seed, rows, hours, per))


def data_mix(
    sources: Sequence[StrPath],
    out: StrPath,
    *,
    rows: int | None = None,
    seed: int = 0,
    columns: Columns | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a shuffled blend of sources such as "a.json:0.6". A set that is too small for its share is repeated."""
    if isinstance(sources, str | os.PathLike) or not sources or (rows is not None and not 0 < rows <= MOST_ROWS):
        raise UsageError(f"a mix needs a list of sources, and from 1 to {MOST_ROWS:,} rows.")
    paths, weights = zip(*(parse_weighted(os.fspath(source)) for source in sources), strict=True)
    claim_manifest(out, overwrite, *paths)
    sets = read_each(paths, columns)
    sizes, pool = list(map(len, sets)), [example for examples in sets for example in examples]
    mixed, ids = [], UniqueNames()
    for index in blend_indices(sizes, weights, seed, 0, rows):
        example = pool[index]
        mixed.append(
            replace(example, row=example.row | {"id": ids.claim(example.id)}) if "id" in example.row else example
        )
    counts = blend_counts(sizes, weights, len(mixed))
    notes = [
        f"{count:,} rows from the {size:,} of {path}." for count, size, path in zip(counts, sizes, paths, strict=True)
    ]
    return save_manifest(out, mixed) | {"rows_by_source": counts, "notes": notes}


def data_prompt(
    source: StrPath,
    out: StrPath,
    templates: str | Sequence[str],
    *,
    target_field: str = "text",
    labels_from: StrPath | None = None,
    seed: int = 0,
    columns: Columns | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Give each row a prompt from one of the templates, in which `{field}` is the row's value.

    `{labels}` lists the values of `target_field`, in `labels_from` or else in the source.
    """
    choices = listed(templates)
    if not choices:
        raise UsageError("give at least one --template.")
    claim_manifest(out, overwrite, source, labels_from)
    sets = read_each([source, labels_from] if labels_from else [source], columns)
    examples, shared = sets[0], {}
    if any("{labels}" in template for template in choices):
        labels = sorted(labels_of(sets[-1], target_field))
        if not 0 < len(labels) <= _MOST_LABELS:
            cause = f"{{labels}} needs 1 to {_MOST_LABELS} labels, and {target_field} has {len(labels)} values."
            raise EartuneError(f"{cause} Name the label with --target-field.", labels_from or source)
        shared["labels"] = ", ".join(labels)
    for example, choice in zip(examples, seeded(seed).integers(len(choices), size=len(examples)), strict=True):
        with located(example.file, example.line):
            example.row["context"] = fill(choices[choice], example.row | shared)
    gives_away = any(f"{{{target_field}}}" in template for template in choices)
    warnings = [f"The prompt holds {{{target_field}}}, so a model can read its target there."] if gives_away else []
    return save_manifest(out, examples) | {"warnings": warnings}


def data_perturb(
    source: StrPath,
    out: StrPath,
    *,
    speeds: Sequence[float] = DEFAULT_SPEEDS,
    snr: float | None = None,
    seed: int = 0,
    columns: Columns | None = None,
    skip_bad: bool = False,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write each row once for each speed, with white noise at `snr` decibels if that is given."""
    if not speeds or not all(0.5 <= speed <= 2 for speed in speeds) or not -20 <= (snr or 0) <= 100:
        raise UsageError("--speed must be from 0.5 to 2, and --snr from -20 to 100.")
    claim_manifest(out, overwrite, source)
    checked = load_checked(source, target_field=None, columns=columns, skip_bad=skip_bad)
    copies: list[Example] = []
    for speed in dict.fromkeys(speeds):
        copies += at_speed(checked.examples, speed, audio_folder_of(out), snr, seed)
    return save_manifest(out, copies) | {"warnings": checked.summary["warnings"]}
