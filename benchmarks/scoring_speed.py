"""Time scoring against jiwer, from a file on disk to the error counts, and check that time grows linearly.

Each run is a new process, so imports and reading count. Usage: python benchmarks/scoring_speed.py [--rows N]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eartune.core.files import write_json_lines

JIWER = """
import json, sys, jiwer
rows = [json.loads(line) for line in open(sys.argv[1], encoding="utf-8")]
texts = [row["text"] for row in rows], [row["pred_text"] for row in rows]
if "normalize" in sys.argv:
    texts = map(jiwer.Compose([jiwer.ToLowerCase(), jiwer.RemovePunctuation()]), texts)
print(json.dumps({"value": 100 * jiwer.process_words(*texts).wer}))
"""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    wer: float


def utterances(count: int) -> Iterator[dict[str, Any]]:
    """Sentences of 5 to 35 words from a Zipf vocabulary of 20,000, with about one word in ten wrong."""
    random = np.random.default_rng(0)
    letters = list("abcdefghijklmnopqrstuvwxyz")
    vocabulary = np.array(
        ["".join(random.choice(letters, 2 + min(rank // 20, 3 + rank % 6))) for rank in range(20_000)]
    )
    frequency = 1 / np.arange(1, len(vocabulary) + 1)
    words = vocabulary[random.choice(len(vocabulary), 1 << 18, p=frequency / frequency.sum())].tolist()
    # Each word is heard as itself, another word, nothing, or two words.
    slips = random.choice(4, len(words), p=[0.9, 0.06, 0.02, 0.02])
    heard = [(word, words[-at], "", f"{word} {words[-at]}")[slips[at]] for at, word in enumerate(words)]
    starts, lengths = random.integers(0, len(words) - 35, count).tolist(), random.integers(5, 36, count).tolist()
    for index, (start, length) in enumerate(zip(starts, lengths, strict=True)):
        yield {
            "audio_filepath": f"audio/{index}.wav",
            "speaker": f"s{index // 50}",
            "text": " ".join(words[start : start + length]),
            "pred_text": " ".join(filter(None, heard[start : start + length])),
        }


def run(*arguments: object) -> Run:
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            sys.exit(f"A timed command failed: {arguments}")
        wer = json.load(process.stdout)["value"]
    return Run(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, wer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=3, help="Of every scorer. The fastest run counts.")
    options = parser.parse_args()
    rows = options.rows
    score = ("-m", "eartune", "score", "--json")
    scorers = [
        ("jiwer, no normalizer", rows, ("-c", JIWER), ()),
        ("`eartune score --normalizer none`", rows, score, ("--normalizer", "none")),
        ("jiwer, case and punctuation removed", rows, ("-c", JIWER), ("normalize",)),
        ("`eartune score`", rows, score, ()),
        ("`eartune score`", 10 * rows, score, ()),
        ("`eartune score`", 100, score, ()),
    ]
    with tempfile.TemporaryDirectory() as folder:
        files = {count: Path(folder) / f"{count}.jsonl" for _, count, _, _ in scorers}
        for count, file in files.items():
            write_json_lines(file, utterances(count))
        # The scorers take turns, so that a slow spell of the machine falls on all of them.
        rounds = [
            [run(*command, files[count], *flags) for _, count, command, flags in scorers]
            for _ in range(options.repeats)
        ]
    print(f"Each row is the fastest of {options.repeats} runs.\n")
    print("| scorer | rows | seconds | CPU seconds | peak MB | WER |\n|---|--:|--:|--:|--:|--:|")
    for (name, count, _, _), best in zip(scorers, map(min, zip(*rounds, strict=True)), strict=True):
        figures = f"{best.seconds:.2f} | {best.cpu_seconds:.2f} | {best.megabytes:.0f} | {best.wer:.4f}"
        print(f"| {name} | {count:,} | {figures} |")


if __name__ == "__main__":
    main()
