"""eartune side by side with the usual ways, as medians of alternating repeats, each with a cold cache.

python benchmarks/speed.py --run runs/an4 --nemo-python NEMO/bin/python --vllm-python VLLM/bin/python
python benchmarks/speed.py train bucketed --rows 96 --repeats 1
python benchmarks/speed.py --random-large          # on a GPU, with no network

The table goes to stdout, a row as soon as it is known. Loading a model is never timed. eartune's set-up, mostly sizing
its packs, is timed: it costs the same for any number of rows, so a small sample lowers the ratio. Tokens a second, the
real-time factor (seconds for a second of audio) and utilisation (how busy the threads or the GPU were) are eartune's.

Where eartune's default encoder window is approximate and the other side's is exact, the row says so, and a second row
times eartune with encoder.window=padded. `generate` gets length-sorted batches, of the size that it is fastest at.
"""

import argparse
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from processes import apart
from sides import table
from sides.models import LARGE, TINY, Models
from sides.stopwatch import Figures
from sides.trials import TRIALS, Rival, Trial
from sides.work import Work, sample_rows

from eartune.cli.command import parse_pairs
from eartune.core.errors import EartuneError
from eartune.core.files import write_json
from eartune.core.progress import logger, say
from eartune.models.device import pick_compute

SPEECH = Path(__file__).resolve().parents[2] / "shared/data"
NAMES = [rival.name for trial in TRIALS for rival in trial.rivals]
_EXACT = "eartune with the padded window"


def compare(trial: Trial, rivals: list[Rival], work: Work, options: argparse.Namespace) -> Iterator[table.Row]:
    rivals = [at_its_best(rival, work) if rival.batched else rival for rival in rivals]
    repeats: dict[str, list[Figures]] = defaultdict(list)

    def repeat(name: str, side: Callable[[], Figures]) -> Figures:
        started = time.perf_counter()
        repeats[name].append(figures := side())
        whole = time.perf_counter() - started
        say(f"{trial.description}, {name}: {figures['seconds']:.1f} s, and {whole:.1f} s with loading")
        return figures

    with ExitStack() as peers:
        sides = {}
        for rival in rivals:
            if rival.peer:
                sides[rival.name] = peers.enter_context(rival.side(work, getattr(options, f"{rival.peer}_python")))
            else:
                sides[rival.name] = partial(apart, rival.side, work)
        for _ in range(count_for(trial, options.repeats) or 3):
            window = repeat("eartune", partial(apart, trial.ours, work)).get("window")
            if table.is_approximate(window) and any(rival.pads for rival in rivals):
                repeat(_EXACT, partial(apart, trial.ours, work.with_exact_window()))
            for name, side in sides.items():
                repeat(name, side)
    for rival in rivals:
        for ours in (repeats["eartune"], repeats[_EXACT] if rival.pads else None):
            if ours:
                named = table.name_row(trial, rival, ours[0].get("window"))
                yield named | table.measured(rival, work, repeats[rival.name], ours)


def at_its_best(rival: Rival, work: Work) -> Rival:
    """With its batch size fixed at the fastest of a few. The runs that choose it are not among the repeats."""
    seconds = {}
    for rows in work.batch_sizes:
        seconds[rows] = apart(_in_batches, rival.side, rows, work)["seconds"]
        say(f"{rival.description} in batches of {rows}: {seconds[rows]:.1f} s")
    best, tried = min(seconds, key=seconds.__getitem__), ", ".join(map(str, seconds))
    description = f"{rival.description}, in length-sorted batches of {best} (the fastest of {tried})"
    return rival._replace(description=description, side=partial(_in_batches, rival.side, best))


def _in_batches(side: Callable[[Work], Figures], rows: int, work: Work) -> Figures:
    return side(replace(work, batch_rows=rows))


def rows_of_table(options: argparse.Namespace, common: Work, models: Models) -> Iterator[table.Row]:
    for trial in TRIALS:
        rivals = [rival for rival in trial.rivals if rival.name in options.names]
        if not rivals:
            continue
        if (peer := rivals[0].peer) and not getattr(options, f"{peer}_python"):
            yield table.name_row(trial, rivals[0]) | {"not_run": f"it needs --{peer}-python"}
            continue
        try:
            rows = count_for(trial, options.rows) or (trial.rows if common.device == "cpu" else None)
            examples, samples = sample_rows(getattr(options, trial.data), rows)
            work = replace(common, examples=examples, samples=samples, model=getattr(models, trial.model))
            yield from compare(trial, rivals, work, options)
        except Exception as error:
            # The other rows take minutes each, and are still worth having.
            logger().error(f"Error: {error}" if isinstance(error, EartuneError) else traceback.format_exc())
            failure = {"not_run": f"it failed with {type(error).__name__}", "failed": True}
            yield from (table.name_row(trial, rival) | failure for rival in rivals)


def count(text: str) -> tuple[str, int]:
    name, _, number = text.rpartition("=")
    if name not in ["", *NAMES] or int(number) < 1:
        raise ValueError(text)
    return name, int(number)


def count_for(trial: Trial, counts: list[tuple[str, int]]) -> int | None:
    given = dict(counts)
    return next((given[rival.name] for rival in trial.rivals if rival.name in given), given.get(""))


def parse_options(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add, counts = parser.add_argument, {"type": count, "nargs": "+", "default": [], "metavar": "[NAME=]N"}
    add("names", nargs="*", help=f"Of: {', '.join(NAMES)}. Default: all, but Qwen3-ASR only among random weights.")
    add("--rows", **counts, help="Spread over the data's lengths. Default: a sample on a CPU, and all on a GPU.")
    add("--repeats", **counts, help="Default: 3.")
    add("--epochs", type=int, default=4)
    add("--data", type=Path, help="Short clips to train on. Default: AN4's train.")
    add("--dev", type=Path, help="Clips to decode. Default: --data, or else AN4's dev.")
    add("--long-data", type=Path, default=SPEECH / "librispeech/train.json")
    add("--encoder", default="openai/whisper-base")
    add("--llm", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    add("--whisper", default="openai/whisper-tiny")
    add("--run", help="A run on --encoder and --llm that has all 4 checkpoints. Default: train one on --data.")
    add("--model", help="A composed export, for decoding. Default: the run's.")
    add("--nemo-python", help="The Python of an environment that has NeMo's speechlm2.")
    add("--vllm-python", help="The Python of an environment that has vLLM.")
    add("--random-large", dest="shapes", action="store_const", const=LARGE, help=f"Use {LARGE.description}.")
    add("--random-tiny", dest="shapes", action="store_const", const=TINY, help="To try the benchmark itself.")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    add("--set", action="append", metavar="KEY=VALUE", help="A recipe setting for eartune; dtype is for both sides.")
    add("--json", type=Path, help="Also save the rows here, with every repeat.")
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - set(NAMES):
        parser.error(f"there is no comparison {min(unknown)!r}. Choose from {', '.join(NAMES)}.")
    options.names = options.names or [name for name in NAMES if options.shapes or not name.startswith("qwen")]
    options.dev = options.dev or options.data or SPEECH / "an4/dev.json"
    options.data = options.data or SPEECH / "an4/train.json"
    return options


def main(arguments: list[str] | None = None) -> int:
    options, rows = parse_options(arguments), []
    settings = parse_pairs("--set", options.set, "lora.rank=16")
    compute = pick_compute(options.device, settings.get("dtype", "auto"))
    device = "cpu" if compute.device.type == "cpu" else str(compute.device)
    weights = options.shapes.description if options.shapes else f"{options.encoder} + {options.llm}, {options.whisper}"
    setting = f"{compute.name}, {compute.precision}; {weights}; {options.epochs} epochs"
    print(f"{setting}\n\n{table.HEADER}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        # Random weights seldom stop, so every row then has the same small cap.
        cap_rate = 0.0 if options.shapes else 10.0
        common = Work(*sample_rows(options.data, None), (), device, options.epochs, cap_rate, settings, Path(scratch))
        for row in rows_of_table(options, common, Models(common, options.shapes, vars(options))):
            print(table.line(row), flush=True)
            rows.append(row)
            if options.json:
                write_json(options.json, {"format_version": 1, "setting": setting, "comparisons": rows})
    return int(any("failed" in row for row in rows))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except EartuneError as error:
        sys.exit(f"Error: {error}")
