"""A public benchmark, downloaded and written as manifests."""

from pathlib import Path
from typing import Any

from eartune.core.errors import UsageError, require_positive, suggest
from eartune.core.files import StrPath, atomic, write_json
from eartune.core.outputs import claim_folder
from eartune.data.catalog.build import add_audio, add_prompts, divide, read_labels
from eartune.data.catalog.declaration import Benchmark, load_catalog
from eartune.data.catalog.shards import Shards
from eartune.data.mismatch import labels_of
from eartune.data.problems import count_of
from eartune.data.select import sample
from eartune.data.write import save_manifest
from eartune.tasks.registry import TASKS

_FORMAT_VERSION = 1


def data_prepare(
    name: str,
    out: StrPath,
    *,
    language: str | None = None,
    rows: int | None = None,
    copy: StrPath | None = None,
    annotations: StrPath | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Write a public benchmark into the new folder `out`, with at most `rows` in each split, drawn from all shards.

    `copy` is a folder that holds the Hub repository's files; without it they are downloaded.
    """
    benchmark = _find(name, language, annotations)
    require_positive(rows=rows)
    folder = Path(out).resolve()
    claim_folder(folder)
    shards = Shards(benchmark, Path(copy) if copy else None)
    splits = divide(
        benchmark, read_labels(benchmark, shards, language, Path(annotations) if annotations else None), seed
    )
    add_prompts(benchmark, splits, language)
    splits = {split: sample(examples, seed, rows) for split, examples in splits.items()}
    chosen = [example for examples in splits.values() for example in examples]
    target_field = TASKS[benchmark.task].usual_fields[0]
    for example in chosen:
        example.row.setdefault(target_field, example.row["text"])
    summary: dict[str, Any] = {
        "format_version": _FORMAT_VERSION,
        "benchmark": name,
        "repository": benchmark.repository,
        "language": language,
        "task": benchmark.task,
        "metric": benchmark.metric,
        "seed": seed,
        "splits": {},
        "notes": [benchmark.trap, f"Use --task {benchmark.task}, and judge by {benchmark.metric}."],
        "warnings": [],
    }
    if benchmark.task == "classification" and (
        unseen := labels_of(chosen, "text") - labels_of(splits["train"], "text")
    ):
        summary["warnings"].append(f"Train lacks the labels {', '.join(sorted(unseen))}.")
    with atomic(folder) as scratch:
        if unreadable := len(chosen) - len(add_audio(chosen, shards, scratch / "audio")):
            summary["warnings"].append(f"{count_of(unreadable, 'row')} left out for audio that cannot be read.")
        for split, examples in splits.items():
            saved = save_manifest(scratch / f"{split}.json", [example for example in examples if example.audio])
            summary["splits"][split] = saved | {"file": str(Path(out, f"{split}.json"))}
        write_json(scratch / "benchmark.json", summary)
    return summary


def _find(name: str, language: str | None, annotations: StrPath | None) -> Benchmark:
    catalog = load_catalog()
    if name not in catalog:
        raise UsageError(f"there is no benchmark named {name!r}. {suggest(name, catalog)}")
    benchmark = catalog[name]
    has_languages = any("{language}" in prefix for prefixes in benchmark.files.values() for prefix in prefixes)
    if has_languages != bool(language):
        example = next(iter(benchmark.languages), "sw_ke")
        raise UsageError(
            f"{name} needs a --language, such as {example}." if has_languages else f"{name} has no --language."
        )
    if benchmark.annotations and not annotations:
        raise UsageError(f"{name} needs --annotations: a copy of the folder {benchmark.annotations['source']}.")
    if annotations and not benchmark.annotations:
        raise UsageError(f"{name} takes no --annotations.")
    return benchmark
