"""Time and peak memory of `finetune` and `eval` as the audio grows tenfold.

The models are tiny, with random weights, and the audio is synthetic: each clip is one band of noise, named by one word.
That leaves the work that grows with the data, which is checking, reading, encoding, caching and packing. Every clip is
a file of its own, and no two are the same. Usage: python benchmarks/scaling.py [--hours 1 10]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from processes import apart, run_eartune

_MEAN_SECONDS, _DEV_ROWS = 8, 32
# What lets the tiny models learn the words in one epoch, so that the run goes on to its checks and its export.
_SETTINGS = ["llm.lr=5e-3", "connector.lr=3e-3", "train.epochs=1", "train.evaluations=1", "dtype=float32"]


def write_inputs(folder: Path, hours: list[float]) -> None:
    import numpy as np
    import soundfile
    from verb_inputs import save_tiny_models, tones

    from eartune.core.files import write_json_lines
    from eartune.core.records import SAMPLE_RATE

    def write_clips(name: str, count: int, seed: int) -> list[dict[str, str]]:
        rng, words, rows = np.random.default_rng(seed), list(tones.PITCHES), []
        # Cuts of one long take, each at its own loudness, are far cheaper to make than a take for each clip.
        takes = {word: 2**15 * tones.speak([word], rng, seconds=120) for word in words}
        for index in range(count):
            word, file = words[index % len(words)], f"{name}-{index}.wav"
            length = int(rng.uniform(0.5, 1.5) * _MEAN_SECONDS * SAMPLE_RATE)
            cut = takes[word][rng.integers(len(takes[word]) - length) :][:length]
            soundfile.write(folder / file, (rng.uniform(0.5, 1) * cut).astype(np.int16), SAMPLE_RATE)
            rows.append({"audio_filepath": file, "text": word, "speaker": f"{name}-{index // 8}"})
        return rows

    rows = write_clips("train", round(max(hours) * 3600 / _MEAN_SECONDS), 0)
    for size in hours:
        write_json_lines(folder / f"{size}.json", rows[: round(size * 3600 / _MEAN_SECONDS)])
    write_json_lines(folder / "dev.json", write_clips("dev", _DEV_ROWS, 1))
    save_tiny_models(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hours", type=float, nargs="+", default=[1, 10], help="An hour takes 0.15 GB of disk.")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="A setting for `finetune`.")
    options = parser.parse_args()
    hours, settings = sorted(set(options.hours)), [f"--set={pair}" for pair in _SETTINGS + options.set]
    print("Tiny random weights, synthetic audio, one epoch, a cold cache; each command from start to exit.\n")
    print("| command | hours | rows | seconds | of them training | tokens in a pack | peak GB |\n|---|" + "--:|" * 6)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        apart(write_inputs, folder, hours)
        common = ["--encoder", folder / "encoder", "--llm", folder / "llm", "--dev", folder / "dev.json", *settings]
        for size in hours:
            files = "--train", folder / f"{size}.json", "--out", folder / f"run-{size}"
            seconds, peak, report = run_eartune("finetune", *files, *common)
            if not report["verdict"]["exported"]:
                sys.exit("The tiny model did not learn, so the run skipped work. Give more hours.")
            train, pack = report["data"]["train"], report["settings"]["recipe"]["train"]["tokens_per_pack"]
            figures = f"{seconds:.1f} | {report['timing']['train_seconds']:.1f} | {pack:,} | {peak:.2f}"
            print(f"| `finetune` | {train['seconds'] / 3600:.2f} | {train['rows']:,} | {figures} |", flush=True)
        for size in hours:
            files = "--data", folder / f"{size}.json", "--out", folder / f"{size}.predictions.jsonl"
            seconds, peak, score = run_eartune("eval", "--model", folder / f"run-{hours[0]}", *files)
            print(f"| `eval` | {size:g} | {score['rows']:,} | {seconds:.1f} | | | {peak:.2f} |", flush=True)


if __name__ == "__main__":
    main()
