"""`plan`'s times against the real run's. The arguments are finetune's, and --out must be new.

python benchmarks/plan_accuracy.py --encoder openai/whisper-base --llm HuggingFaceTB/SmolLM2-135M-Instruct \
    --train ../shared/data/an4/train.json --dev ../shared/data/an4/dev.json --out runs/planned

Both commands use the encoder cache as it is. Point EARTUNE_CACHE at an empty folder to time a first run.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

_DECODING = ("baselines", "candidates", "test", "rival")


def run(verb: str) -> dict[str, Any]:
    done = subprocess.run([sys.executable, "-m", "eartune", verb, *sys.argv[1:], "--json"], stdout=subprocess.PIPE)
    # A run that exports nothing fails, but reports its times.
    return json.loads(done.stdout) if done.stdout else sys.exit(done.returncode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--out", type=Path, required=True)
    if parser.parse_known_args()[0].out.exists():
        parser.error("--out exists, and a resumed run takes less than was planned.")
    planned, report = run("plan")["run"], run("finetune")
    timing = report["timing"]
    real = [timing[name] for name in ("train_seconds", "decode_seconds", "total_seconds", "peak_memory_gb")]
    print(f"| {timing['device']} | training, s | decoding, s | whole command, s | memory, GB |\n|---|--:|--:|--:|--:|")
    print(f"| real | {' | '.join(f'{value:.1f}' for value in real)} |")
    for name, plan in (("`plan`", planned), ("`finetune`, at its first evaluation", report["plan"])):
        decoding = sum(plan["seconds"].get(stage, 0) for stage in _DECODING)
        values = plan["train_seconds"], decoding, plan["total_seconds"], plan["memory_gb"]
        cells = (f"{value:.1f} ({value / actual - 1:+.0%})" for value, actual in zip(values, real, strict=True))
        print(f"| {name} | {' | '.join(cells)} |")
    print("Planned stages:", ", ".join(f"{name} {seconds:.1f}" for name, seconds in planned["seconds"].items()))
    if retries := planned["guard_retry_seconds"]:
        print(f"The plan allowed up to {retries:.0f} s more for candidates that the guard turns down.")


if __name__ == "__main__":
    main()
