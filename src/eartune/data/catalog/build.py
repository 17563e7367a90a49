"""Follows a benchmark's declaration: labels first, then the splits, and audio only for the rows that are chosen."""

from collections import defaultdict
from pathlib import Path

from eartune.audio.decode import count_samples
from eartune.core.errors import EartuneError
from eartune.core.progress import track
from eartune.core.records import SAMPLE_RATE, AudioRef, Example
from eartune.data.catalog.declaration import Benchmark
from eartune.data.catalog.shards import Shards
from eartune.data.formats.embedded import stored_path
from eartune.data.formats.lines import Row
from eartune.data.rows import read_rows
from eartune.data.split import hold_out_shares
from eartune.data.templates import fill

Splits = dict[str, list[Example]]


def read_labels(benchmark: Benchmark, shards: Shards, language: str | None, annotations: Path | None) -> Splits:
    """Examples with no audio yet. Each has its shard as its `file`, and its number there as its `line`."""
    official = _read_annotations(benchmark, annotations) if annotations else {}
    splits: Splits = {}
    for split, prefixes in benchmark.files.items():
        names = [name for prefix in prefixes for name in shards.starting_with(fill(prefix, {"language": language}))]
        examples = splits[split] = []
        for shard in track(names, f"Reading {split}", len(names)):
            for number, published in enumerate(shards.rows(shard)):
                if benchmark.annotations:
                    key = str(published.get(benchmark.annotations["column"]))
                    if key not in official:
                        raise EartuneError(f"there is no annotation for {key}. Give all the splits.", annotations)
                    published |= official[key]
                if row := benchmark.manifest_row({"language": language, **published}):
                    examples.append(Example(f"{shard}#{number}", (), row, shard, number))
    return splits


def _read_annotations(benchmark: Benchmark, folder: Path) -> dict[str, Row]:
    rows = (row for file in sorted(folder.glob("*.jsonl")) for _, row in read_rows(file))
    return {str(row.get(benchmark.annotations["key"])): row for row in rows}


def divide(benchmark: Benchmark, splits: Splits, seed: int) -> Splits:
    divided: Splits = defaultdict(list)
    for split, examples in splits.items():
        for example in examples:
            divided[benchmark.assign.get(example.row.get(benchmark.group, ""), split)].append(example)
    if benchmark.hold_out:
        divided |= hold_out_shares(divided["train"], benchmark.hold_out, seed, by=benchmark.group)[0]
    return {split: divided[split] for split in ("train", "dev", "test") if split in divided}


def add_prompts(benchmark: Benchmark, splits: Splits, language: str | None) -> None:
    if not benchmark.prompt:
        return
    examples = [example for part in splits.values() for example in part]
    shared = {"target_language": benchmark.languages.get(language or "", language)}
    if "{labels}" in benchmark.prompt:
        labels = sorted({example.row["text"] for example in examples})
        if all(map(str.isdigit, labels)):
            raise EartuneError(f"{benchmark.repository} gives its labels as numbers, without their names.")
        shared["labels"] = ", ".join(labels)
    for example in examples:
        example.row["context"] = fill(benchmark.prompt, example.row | shared)


def add_audio(examples: list[Example], shards: Shards, folder: Path) -> list[Example]:
    """Write the audio into `folder` as it was published, and return the examples whose audio can be read."""
    wanted: dict[str, dict[int, Example]] = defaultdict(dict)
    for example in examples:
        wanted[example.file][example.line] = example
    for shard, rows in track(wanted.items(), "Writing audio", len(wanted)):
        for number, cell in shards.audio(shard):
            if number in rows and (path := stored_path(cell, folder)) and Path(path).is_relative_to(folder):
                try:
                    rows[number].row["duration"] = round(count_samples(AudioRef(path)) / SAMPLE_RATE, 3)
                except EartuneError:
                    continue
                rows[number].audio = (AudioRef(path),)
    return [example for example in examples if example.audio]
