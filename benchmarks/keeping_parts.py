"""What each part of the protection against forgetting is worth: the same job without it, for `keeping.py` to measure.

python benchmarks/keeping_parts.py ../shared/data/speechocean --out DIR
python benchmarks/keeping.py openai/whisper-tiny DIR/models/* --own speechocean --split dev --data ../shared/data ...

The gate would hide a part's absence by moving the model further back, so here every model is moved back 15%.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import eartune
from eartune.evaluation.stand_in import StandIn
from eartune.runs.selection import BASE_WEIGHTS
from eartune.training.defaults import WINDOW_SHARES

# Beside an anchor, this one is not a default.
EVERY_PART = {"windows.previous_text": WINDOW_SHARES["windows.previous_text"]}
WITHOUT = {
    "nothing": {},
    # Not 0, which would take the null space with it.
    "anchor": {"keep.weight": 1e-9},
    "null-space": {"keep.null_space": 0},
    "style": {"data.as_written": True},
    "joining": {"windows.joined": 0},
    "timestamps": {"windows.timestamps": 0},
    "previous-text": {"windows.previous_text": 0},
    "non-speech": {"windows.non_speech": 0},
}
# Dev chooses nothing here.
DEV_ROWS = 24


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train.json and dev.json")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--epochs", type=int, default=1)
    parser.add_argument("--without", nargs="+", choices=WITHOUT, default=WITHOUT)
    options = parser.parse_args()
    for part in options.without:
        folder = options.out / part
        if not (dev := folder / "dev.json").is_file():
            eartune.data_subset(options.data / "dev.json", out=dev, rows=DEV_ROWS)
        settings = EVERY_PART | WITHOUT[part] | {"train.epochs": options.epochs, "train.evaluations": 1}
        job = {"model": options.model, "train": options.data / "train.json", "dev": dev, "settings": settings}
        with patch.object(StandIn, "read", return_value=[]):
            eartune.finetune(**job, out=folder / "run")
        weights = {part: BASE_WEIGHTS[0]} | ({"step-back": 1e-6} if part == "nothing" else {})
        for name, weight in weights.items():
            if not (out := options.out / "models" / f"without-{name}").is_dir():
                eartune.average(folder / "run", out, base_weight=weight, score=False)


if __name__ == "__main__":
    main()
