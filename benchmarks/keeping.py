"""What a fine-tuned Whisper gained on its own data, and what it kept of its base, on real speech in three runtimes.

python benchmarks/keeping.py openai/whisper-tiny RUN --own speechocean --split dev --data ../shared/data --out DIR

It needs `pip install faster-whisper`. The first model is the base. What each model wrote is kept in --out, so parts can
run separately and nothing is decoded twice. Delete a model's `clips` files there after a change to eartune's decoding.
"""

import argparse
from pathlib import Path

from keeping_audio import NON_SPEECH, Sets
from keeping_runtimes import Model
from keeping_scores import measure

from eartune.checkpoint.source import locate, model_fingerprint
from eartune.core.files import read_json, write_json
from eartune.core.progress import say

PARTS = ("clips", "detection", "faster-whisper", "transformers", "no-previous")


def jobs(part: str, own: str | None) -> dict[str, list[str]]:
    """The ways in which a part decodes, each with its sets."""
    speech = list(dict.fromkeys([own or "librispeech", "librispeech"]))
    return {
        "clips": {"clips": [*speech, "asterisk"]},
        "detection": {"detection": ["asterisk"]},
        "faster-whisper": {"faster-whisper": [*speech, NON_SPEECH]},
        "transformers": {"transformers": speech},
        "no-previous": {"faster-whisper-no-previous": speech, "transformers-no-previous": speech},
    }[part]


def column(name: str, sets: Sets, ways: dict[str, list[str]], out: Path) -> dict[str, float]:
    folder = locate(name)
    model = Model(folder, out / model_fingerprint(folder)[:16], sets)
    model.cache.mkdir(parents=True, exist_ok=True)
    split = f"{sets.split}-{sets.limit}" if sets.limit else sets.split
    figures = {}
    for way, names in ways.items():
        files = {each: model.cache / f"{split}.{way}.{each}.json" for each in names}
        if missing := [each for each, file in files.items() if not file.is_file()]:
            say(f"{name}: {way} on {', '.join(missing)}")
            for each, written in model.decode(way, missing):
                write_json(files[each], {"model": name, "written": written})
        for each, file in files.items():
            for label, value in measure(way, each, read_json(file)["written"], sets).items():
                figures[f"{way} | {each} | {label}"] = value
    return figures


def cell(label: str, value: float, base: float | None = None) -> str:
    """A share changes in points, and anything else in percent of the base's."""
    shown = str(value) if isinstance(value, int) else f"{value:.2f}"
    if base is not None and label.endswith("%"):
        return f"{shown} ({value - base:+.1f} points)"
    return f"{shown} ({value / base - 1:+.1%})" if base else shown


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", metavar="MODEL", help="a Whisper folder, a run or a Hub name")
    parser.add_argument("--own", help="the set in --data that the models were tuned on")
    parser.add_argument("--split", choices=["dev", "test"], required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rows", type=int, help="only the first rows of each set")
    options = parser.parse_args()
    sets = Sets(options.data.resolve(), options.split, options.rows)
    ways = {way: names for part in options.parts for way, names in jobs(part, options.own).items()}
    base, *tuned = (column(name, sets, ways, options.out) for name in options.models)
    print(f"| decoded | set | measure | {' | '.join(options.models)} |\n|---|---|---|{'--:|' * len(options.models)}")
    for label, value in base.items():
        cells = [cell(label, value), *(cell(label, each[label], value) for each in tuned)]
        print(f"| {label} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
