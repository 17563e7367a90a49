"""Does the default encoder window cost quality? Dev WER of whole runs, by window and seed. Finished runs are reused.

python benchmarks/window_quality.py --data ../shared/data/an4 --out runs/windows
"""

import argparse
from pathlib import Path
from statistics import mean

import eartune


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="A folder with train.json and dev.json.")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--windows", nargs="+", default=["memory", "padded"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options = parser.parse_args()
    print(f"| window | {' | '.join(f'seed {seed}' for seed in options.seeds)} | mean |")
    print(f"|---|{'--:|' * (len(options.seeds) + 1)}")
    for window in options.windows:
        reports = [
            eartune.finetune(
                encoder="openai/whisper-base",
                llm="HuggingFaceTB/SmolLM2-135M-Instruct",
                train=options.data / "train.json",
                dev=options.data / "dev.json",
                out=options.out / f"{window}-{seed}",
                seed=seed,
                settings={"encoder.window": window},
            )
            for seed in options.seeds
        ]
        rates = [report["dev"]["tuned"]["value"] for report in reports]
        print(f"| `{window}` | {' | '.join(f'{rate:.2f}' for rate in [*rates, mean(rates)])} |", flush=True)


if __name__ == "__main__":
    main()
