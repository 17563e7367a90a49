"""Vote on real predictions with eartune and with NIST's `sctk rover`, and score both the same way.

Usage: python benchmarks/voting.py A.jsonl B.jsonl C.jsonl...
"""

import argparse
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import eartune
from eartune.results.reading import in_step, read_predictions
from eartune.results.score import score_rows
from eartune.tasks.registry import get_task
from eartune.text.normalizers import get_normalizer

# sctk cannot vote on an utterance that one system left empty, so every one starts with this word.
_START = "startofutterance"


def sctk_vote(systems: Sequence[Sequence[str]], folder: Path) -> list[str]:
    """Vote by frequency alone. `systems` holds each system's normalized transcripts."""
    command = ["sctk", "rover", "-m", "meth1", "-a", "1.0", "-c", "0.0", "-f", "0", "-s", "-o", f"{folder}/vote.ctm"]
    # Words go by number, since sctk gives some spellings a meaning. They share one time, so only their order counts.
    numbers: dict[str, int] = {}
    for index, texts in enumerate(systems):
        lines = [
            f"u{row:07} A 0.00 1.00 w{numbers.setdefault(word, len(numbers))} 1.0\n"
            for row, text in enumerate(texts)
            for word in (_START, *text.split())
        ]
        (folder / f"{index}.ctm").write_text("".join(lines))
        command += ["-h", f"{folder}/{index}.ctm", "ctm"]
    subprocess.run(command, check=True, capture_output=True)
    words = list(numbers)
    voted: list[list[str]] = [[] for _ in systems[0]]
    for line in (folder / "vote.ctm").read_text().splitlines():
        utterance, _, _, _, word, *_ = line.split()
        voted[int(utterance[1:])].append(words[int(word[1:])])
    return [" ".join(word for word in row if word != _START) for row in voted]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("predictions", nargs="+", type=Path)
    paths = parser.parse_args().predictions
    task, normalize = get_task(), get_normalizer()
    files = in_step([read_predictions(path, task) for path in paths])
    with tempfile.TemporaryDirectory() as folder:
        ours = eartune.rover(paths, out=Path(folder) / "vote.jsonl")
        theirs = sctk_vote([[normalize(row["pred_text"]) for row in file.rows] for file in files], Path(folder))
    rows = [{**row, "pred_text": text} for row, text in zip(files[0].rows, theirs, strict=True)]
    scores = [(f"system {number}", system["score"]) for number, system in enumerate(ours["systems"], 1)]
    scores += [("`sctk rover`", score_rows(task, rows)), ("`eartune rover`", ours["score"])]
    print(f"| output for {ours['rows']:,} rows | errors | {ours['score']['metric'].upper()} |\n|---|--:|--:|")
    for name, score in scores:
        print(
            f"| {name} | {score['substitutions'] + score['deletions'] + score['insertions']} | {score['value']:.2f} |"
        )


if __name__ == "__main__":
    main()
