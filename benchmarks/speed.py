"""eartune against the plain loop, side by side. Each timing has a process of its own and a cold cache.

python benchmarks/speed.py train --data ../shared/data/an4/train.json --rows 96
python benchmarks/speed.py decode --data ../shared/data/an4/test.json --model runs/an4/model
python benchmarks/speed.py train decode --data ../shared/data/an4/train.json --random-large
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import plain_loop
import random_models
import torch
from safetensors.torch import load_file
from transformers import Qwen3Config
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from eartune.core.records import SAMPLE_RATE, Example
from eartune.data.check import load_checked
from eartune.engines.builtin import BuiltinEngine
from eartune.engines.jobs import SPARE_TOKENS, Limits, make_jobs
from eartune.models.device import pick_compute
from eartune.models.loading import compose_model, load_model
from eartune.models.source import locate, read_config
from eartune.recipe.load import load_recipe
from eartune.tasks.registry import get_task
from eartune.tasks.requests import make_request
from eartune.workflows.run.checks import Checks
from eartune.workflows.run.setup import set_up
from eartune.workflows.run.splits import Splits

# The shapes of whisper-large-v3's encoder and of Qwen3-1.7B.
LARGE_WHISPER = {"d_model": 1280, "layers": 32, "attention_heads": 20, "ffn_dim": 5120}
LARGE_LLM = {
    "hidden_size": 2048,
    "intermediate_size": 6144,
    "num_hidden_layers": 28,
    "num_attention_heads": 16,
    "num_key_value_heads": 8,
    "vocab_size": 151_936,
    "tie_word_embeddings": True,
    "initializer_range": 0.02,
}
Result = dict[str, Any]


def rows_of(options: argparse.Namespace) -> tuple[list[Example], list[int]]:
    checked = load_checked(options.data)
    spread = slice(None, None, max(1, len(checked.examples) // options.rows))
    return checked.examples[spread][: options.rows], [count for (count,) in checked.samples[spread][: options.rows]]


def loader_workers(options: argparse.Namespace) -> int:
    """Beside a GPU there are idle cores to compute features on. On a CPU, workers would only take the loop's."""
    multiprocessing.set_start_method("fork", force=True)
    return 8 if pick_compute(options.device).device.type == "cuda" else 0


def cap_rate(options: argparse.Namespace) -> float:
    """Random weights never stop, so both sides write the same fixed number of tokens for each row."""
    return 0.0 if options.random_large else 10.0


def train_plain(options: argparse.Namespace) -> Result:
    examples, compute = rows_of(options)[0], pick_compute(options.device)
    model = plain_loop.PlainModel.for_training(
        options.encoder, options.llm, compute, train_encoder=options.train_encoder
    )
    started = time.perf_counter()
    plain_loop.train(model, examples, options.epochs, loader_workers(options))
    return {"seconds": time.perf_counter() - started}


def train_eartune(options: argparse.Namespace) -> Result:
    examples, samples = rows_of(options)
    settings = {"task": "asr", "prompt": plain_loop.PROMPT, "device": options.device, "train.epochs": options.epochs}
    settings |= {"encoder.train": options.train_encoder, "train.evaluations": 1}
    recipe = load_recipe(None, settings, dict(pair.split("=") for pair in options.set))
    model = compose_model(options.encoder, options.llm, recipe)
    lengths = {example.audio[0]: count for example, count in zip(examples, samples, strict=True)}
    with tempfile.TemporaryDirectory() as run:
        os.environ["EARTUNE_CACHE"] = f"{run}/cache"
        started = time.perf_counter()
        setup = set_up(Path(run), model, Splits([examples], [None], {}, lengths), get_task("asr"), recipe, Checks())
        setup.trainer.train(Path(run), lambda step: {})
        seconds, schedule = time.perf_counter() - started, setup.trainer.schedule
    budget = len(schedule) * setup.recipe.train.tokens_per_step
    return {"seconds": seconds, "tokens": schedule.tokens, "fill": schedule.tokens / budget}


def decode_plain(options: argparse.Namespace) -> Result:
    (examples, samples), compute = rows_of(options), pick_compute(options.device)
    config, folder = read_config(options.model / "config.json"), options.model / "encoder"
    encoder = WhisperEncoder.from_pretrained(folder, dtype=compute.dtype)
    shape = config["connector"], config["frames_per_token"]
    model = plain_loop.PlainModel(encoder, folder, options.model / "llm", compute, *shape).to(compute.device).eval()
    model.connector.load_state_dict(load_file(options.model / "connector.safetensors"))
    limit, started = SPARE_TOKENS + round(cap_rate(options) * max(samples) / SAMPLE_RATE), time.perf_counter()
    loader = plain_loop.batches(model, examples, training=False, workers=loader_workers(options))
    answers = [row for batch in loader for row in model.generate(batch, limit)]
    return {"seconds": time.perf_counter() - started, "answers": answers, "tokens": sum(map(len, answers))}


def decode_eartune(options: argparse.Namespace) -> Result:
    examples, model = rows_of(options)[0], load_model(options.model, load_recipe(None, {"device": options.device}))
    limits, started = Limits(cap_rate(options), None), time.perf_counter()
    requests = [make_request(example, plain_loop.PROMPT) for example in examples]
    jobs = [job for request in requests for job in make_jobs(request, model.processor, limits)]
    tokens = sum(len(job.tokens) for job in BuiltinEngine(model, limits).run(jobs))
    return {"seconds": time.perf_counter() - started, "answers": [job.tokens for job in jobs], "tokens": tokens}


def with_memory(side: Callable[[argparse.Namespace], Result], options: argparse.Namespace) -> Result:
    result, compute = side(options), pick_compute(options.device)
    return result | {"peak": compute.peak_bytes() / 1e9, "device": f"{compute.name}, {compute.precision}"}


def apart(work: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def make_random_models(options: argparse.Namespace, folder: Path) -> None:
    with torch.device(pick_compute(options.device).device):
        sizes = {"num_mel_bins": 128, "decoder_layers": 1, "init_std": 0.02}
        random_models.save_whisper(options.encoder, LARGE_WHISPER, **sizes)
        random_models.save_llm(options.llm, Qwen3Config, torch.bfloat16, **LARGE_LLM)
    model = compose_model(options.encoder, options.llm, load_recipe(None, {"device": options.device}))
    with model.compute.autocast():
        model.calibrate([torch.randn(SAMPLE_RATE, device=model.compute.device)], step=0)
    model.export(folder / "model")


def compare(work: str, options: argparse.Namespace) -> None:
    sides = {"train": (train_plain, train_eartune), "decode": (decode_plain, decode_eartune)}[work]
    repeats = [[apart(with_memory, side, options) for side in sides] for _ in range(options.repeats)]
    examples, samples = rows_of(options)
    audio = sum(samples) / SAMPLE_RATE * (options.epochs if work == "train" else 1)
    seconds = [median(results[side]["seconds"] for results in repeats) for side in (0, 1)]
    plain, ours = repeats[0]
    print(f"\n{work}: {len(examples)} rows, {audio:.0f} s of audio, {ours['device']}, median of {options.repeats}")
    print("| | seconds | audio seconds a second | peak memory, GB |\n|---|--:|--:|--:|")
    for name, took, result in zip(("plain loop", "eartune"), seconds, (plain, ours), strict=True):
        print(f"| {name} | {took:.1f} | {audio / took:.1f} | {result['peak']:.2f} |")
    print(f"eartune is {seconds[0] / seconds[1]:.2f}x as fast, at {ours['tokens'] / seconds[1]:,.0f} tokens a second.")
    if work == "train":
        print(f"Its packs hold no padding, and fill {ours['fill']:.1%} of their budget.", flush=True)
    else:
        same = sum(theirs == own for theirs, own in zip(plain["answers"], ours["answers"], strict=True))
        print(
            f"{same} of {len(examples)} answers are the same; {plain['tokens']} and {ours['tokens']} tokens.",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", nargs="+", choices=["train", "decode"])
    parser.add_argument("--data", required=True)
    parser.add_argument("--rows", type=int, default=1 << 30, help="Spread evenly over the data. Default: all.")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--encoder", default="openai/whisper-base")
    parser.add_argument("--llm", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--model", type=locate, help="A composed export, for decoding.")
    parser.add_argument("--train-encoder", action="store_true")
    parser.add_argument("--random-large", action="store_true", help="Random weights at real sizes; needs no network.")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--set", action="append", default=[], help="A recipe setting for eartune's training.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.random_large:
            options.encoder, options.llm, options.model = (Path(scratch, name) for name in ("whisper", "llm", "model"))
            apart(make_random_models, options, Path(scratch))
        options.encoder, options.llm = locate(options.encoder), locate(options.llm)
        for work in options.work:
            compare(work, options)


if __name__ == "__main__":
    main()
