"""Does a model follow the number convention in its prompt?

    python benchmarks/conventions.py AN4_FOLDER MODEL OUT

MODEL is a composed model that was tuned on AN4, whose references spell numbers out. It is tuned for one more epoch on
the rows that hold a number, each labelled both ways, and then asked for each way on the test speakers' rows.
"""

import sys
from collections import Counter
from pathlib import Path

import eartune
from eartune.core.files import write_json_lines
from eartune.reporting.conventions import describe_followed
from eartune.results.store import load_predictions

_DEV_ROWS = 60


def main(data: Path, model: str, out: Path) -> None:
    files = {split: out / f"{split}.json" for split in ("train", "dev", "test")}
    for split, file in files.items():
        rendered = eartune.conventions_render(data / file.name, file, only=["numbers"], overwrite=True)
        rows = load_predictions(file)
        labels = Counter(row["audio_filepath"] for row in rows)
        both_ways = [row for row in rows if labels[row["audio_filepath"]] == 2]
        write_json_lines(file, both_ways[:_DEV_ROWS] if split == "dev" else both_ways)
    report = eartune.finetune(
        **files, model=model, out=out / "run", prompt=rendered["prompt"], epochs=1, settings={"train.evaluations": 1}
    )
    if not report["verdict"]["exported"]:
        sys.exit(report["verdict"]["summary"])
    for side in ("baseline", "tuned"):
        followed = eartune.conventions_check(out / f"run/predictions/test.{side}.jsonl")
        print(f"{side}: WER {report['test'][side]['value']:.1f}. {describe_followed(followed)}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
