"""Time reading against Lhotse, and check that `data check` and `data leaks` grow linearly.

Each job runs in a new process, and is timed after its imports. Usage: python benchmarks/data_speed.py [--rows N]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from eartune.core.files import write_json_lines
from eartune.core.records import SAMPLE_RATE
from eartune.data.read import read_examples
from eartune.workflows.data import data_check, data_leaks

CLIP_SECONDS = 2


def write_clips(folder: Path, count: int) -> None:
    random = np.random.default_rng(0)
    for number in range(count):
        samples = random.integers(-3000, 3000, CLIP_SECONDS * SAMPLE_RATE, dtype=np.int16)
        soundfile.write(folder / f"{number}.wav", samples, SAMPLE_RATE)


def rows(count: int, clips: range) -> Iterator[dict[str, Any]]:
    """Sentences of 10 words, each paired with one of the clips."""
    random = np.random.default_rng(clips.start)
    words = [f"w{rank}" for rank in random.integers(0, 20_000, 1 << 18)]
    for index, start in enumerate(random.integers(0, len(words) - 10, count).tolist()):
        yield {
            "id": f"u{index}",
            "audio_filepath": f"{clips[index % len(clips)]}.wav",
            "duration": float(CLIP_SECONDS),
            "text": " ".join(words[start : start + 10]),
            "speaker": f"s{clips.start}-{index // 50}",
        }


def as_cut(row: dict[str, Any]) -> dict[str, Any]:
    span = {"id": row["id"], "start": 0, "duration": row["duration"], "channel": 0}
    recording = {
        "id": row["id"],
        "sources": [{"type": "file", "channels": [0], "source": row["audio_filepath"]}],
        "sampling_rate": SAMPLE_RATE,
        "num_samples": CLIP_SECONDS * SAMPLE_RATE,
        "duration": row["duration"],
    }
    supervision = span | {"recording_id": row["id"], "text": row["text"], "speaker": row["speaker"]}
    return span | {"supervisions": [supervision], "recording": recording, "type": "MonoCut"}


def stream_with_lhotse(path: Path) -> None:
    """Lhotse's fastest way: it keeps no cut, where eartune keeps every row."""
    for _ in import_module("lhotse").CutSet.from_jsonl_lazy(path):
        pass


def measure(job: Callable[[], Any], imports: str) -> str:
    import_module(imports)
    started, cpu_started = time.perf_counter(), time.process_time()
    job()
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{time.perf_counter() - started:.2f} | {time.process_time() - cpu_started:.2f} | {megabytes:.0f}"


def report(name: str, count: int, clips: int, job: Callable[[], Any], imports: str = "eartune") -> None:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        print(f"| {name} | {count:,} | {clips:,} | {process.submit(measure, job, imports).result()} |", flush=True)


def start_up_seconds(*arguments: object) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "eartune", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    most_rows = parser.parse_args().rows
    print("| job | rows | distinct clips | seconds | CPU seconds | peak MB |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train, test, cuts = folder / "train.json", folder / "test.json", folder / "cuts.jsonl"
        write_clips(folder, most_rows // 100 + most_rows // 1000)
        # Rows, clips and the test set all grow tenfold.
        for count in (most_rows // 10, most_rows):
            clips = range(count // 100)
            write_json_lines(train, rows(count, clips))
            write_json_lines(test, rows(count // 10, range(len(clips), len(clips) + count // 1000)))
            report("`data check`", count, len(clips), partial(data_check, train))
            report("`data leaks`, test a tenth of train", count, len(clips), partial(data_leaks, train, test))
        write_json_lines(cuts, map(as_cut, rows(count, clips)))
        report("eartune reads the manifest", count, len(clips), partial(read_examples, train))
        report("Lhotse streams the same rows as cuts", count, len(clips), partial(stream_with_lhotse, cuts), "lhotse")
        write_json_lines(test, rows(10, clips))
        for label, arguments in (("data --help", ("data", "--help")), ("data check", ("data", "check", test))):
            print(f"\n`eartune {label}`, start to exit: {min(start_up_seconds(*arguments) for _ in range(3)):.2f} s")


if __name__ == "__main__":
    main()
