"""Every verb on a small and a large input: the command from start to exit, and the Python call after its imports.

python benchmarks/verbs.py --run runs/an4              # real models, on spoken digits
python benchmarks/verbs.py eval score --random-tiny    # tiny random models, on synthetic tones

Each is one run with a cold cache. `synth` always has a real voice. `demo` and `data prepare` fetch their own inputs,
and are not here.
"""

import argparse
import re
import shlex
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from processes import apart, run_eartune

import eartune
from eartune.core.endpoint import Endpoint
from eartune.core.progress import say
from eartune.data.read import read_examples

SPEECH = Path(__file__).resolve().parents[2] / "shared/data"
SIZES, WAYS = ["small", "large"], ["cli", "api"]
_CLIENTS = 4


class Verb(NamedTuple):
    """`arguments` and `call` take the same files. The first that comes in two sizes is the row's input."""

    name: str
    arguments: str
    call: Callable[[SimpleNamespace], Any]


def upload_clips(server: dict[str, Any], data: Path) -> None:
    transcriptions = Endpoint(f"{server['url']}/v1", retries=0).call(lambda client: client.audio.transcriptions)
    clips = [Path(example.audio[0].path) for example in read_examples(data)]
    with ThreadPoolExecutor(_CLIENTS) as clients:
        list(clients.map(lambda clip: transcriptions.create(model=server["models"][0], file=clip), clips))


def serve_clips(f: SimpleNamespace) -> None:
    with import_module("eartune.workflows.serve").serving(f.run, port=0, base=False) as server:
        upload_clips(server, f.dev)


def export_as(form: str, run: str = "run") -> Verb:
    arguments = "{" + run + "} --out {out}"
    return Verb(f"export --format {form}", arguments, lambda f: eartune.export(getattr(f, run), f.out, format=form))


def new_model(f: SimpleNamespace) -> dict[str, Any]:
    return {"train": f.train, "dev": f.dev, "encoder": f.encoder, "llm": f.llm, "epochs": 2}


_NEW_MODEL = "--train {train} --dev {dev} --encoder {encoder} --llm {llm} --epochs 2"
VERBS = [
    Verb("finetune", _NEW_MODEL + " --out {out}", lambda f: eartune.finetune(**new_model(f), out=f.out)),
    Verb("plan", _NEW_MODEL, lambda f: eartune.plan(**new_model(f))),
    Verb(
        "distill",
        _NEW_MODEL + " --teacher {run} --unlabelled {test} --out {out}",
        lambda f: eartune.distill(**new_model(f), teachers=f.run, unlabelled=f.test, out=f.out),
    ),
    Verb("eval", "--model {run} --data {dev} --out {file}", lambda f: eartune.eval(f.run, f.dev, f.file)),
    Verb(
        "eval --verify",
        "--model {run} --data {dev} --out {file}",
        lambda f: eartune.eval(f.run, f.dev, f.file, verify=True),
    ),
    Verb(
        "transcribe",
        "--model {run} {recording} --format txt,json,srt,vtt --out {out}",
        lambda f: eartune.transcribe(f.run, f.recording, format="txt,json,srt,vtt", out=f.out),
    ),
    Verb("prompts", "--model {run} --dev {dev}", lambda f: eartune.prompts(f.run, f.dev)),
    Verb("ensemble", "--model {run} --data {dev} --out {file}", lambda f: eartune.ensemble(f.run, f.dev, f.file)),
    Verb(
        "probe",
        "--model {run} --train {train} --dev {dev} --target-field text --out {out}",
        lambda f: eartune.probe(f.run, f.train, f.out, dev=f.dev, target_field="text"),
    ),
    # The clients upload {dev}, which the command itself does not take.
    Verb("serve", "--model {run} --port 0 --no-base # {dev}", serve_clips),
    Verb("verify", "--model {run} --target {url} --data {dev}", lambda f: eartune.verify(f.run, f.url, f.dev)),
    Verb("synth", "--texts {sentences} --out {out}", lambda f: eartune.synth(texts=f.sentences, out=f.out)),
    Verb("diagnose", "{run}", lambda f: eartune.diagnose(f.run)),
    Verb("average", "{run} --out {out}", lambda f: eartune.average(f.run, f.out)),
    *map(export_as, ("transformers", "adapter", "vllm")),
    export_as("gguf", "gguf_run"),
    Verb("report", "{run}", lambda f: eartune.report(f.run)),
    Verb("inspect", "{run}", lambda f: eartune.inspect(f.run)),
    Verb("doctor", "", lambda f: eartune.doctor()),
    Verb("score", "{predictions}", lambda f: eartune.score(f.predictions)),
    Verb("compare", "{predictions} {second}", lambda f: eartune.compare(f.predictions, f.second)),
    Verb(
        "rover",
        "{predictions} {second} {third} --out {file}",
        lambda f: eartune.rover([f.predictions, f.second, f.third], out=f.file),
    ),
    Verb("conventions infer", "{predictions}", lambda f: eartune.conventions_infer(f.predictions)),
    Verb(
        "conventions compare", "{predictions} {second}", lambda f: eartune.conventions_compare(f.predictions, f.second)
    ),
    Verb("conventions render", "{manifest} {file}", lambda f: eartune.conventions_render(f.manifest, f.file)),
    Verb("conventions check", "{styled}", lambda f: eartune.conventions_check(f.styled)),
    Verb("data check", "{manifest}", lambda f: eartune.data_check(f.manifest)),
    Verb("data convert", "{manifest} {file}", lambda f: eartune.data_convert(f.manifest, f.file)),
    Verb(
        "data leaks",
        "--train {manifest} --test {other_manifest}",
        lambda f: eartune.data_leaks(f.manifest, f.other_manifest),
    ),
    Verb("data split", "{manifest} --out {out}", lambda f: eartune.data_split(f.manifest, f.out)),
    Verb("data shuffle", "{manifest} {file}", lambda f: eartune.data_shuffle(f.manifest, f.file)),
    Verb("data subset", "{manifest} {file} --rows 50", lambda f: eartune.data_subset(f.manifest, f.file, rows=50)),
    Verb(
        "data mix",
        "{manifest} {other_manifest} --out {file}",
        lambda f: eartune.data_mix([f.manifest, f.other_manifest], f.file),
    ),
    Verb(
        "data prompt",
        "{manifest} {file} --template Transcribe.",
        lambda f: eartune.data_prompt(f.manifest, f.file, "Transcribe."),
    ),
    Verb("data perturb", "{train} {file}", lambda f: eartune.data_perturb(f.train, f.file)),
]


def time_verb(verb: Verb, files: dict[str, Any], ways: list[str]) -> str:
    if "{gguf_run}" in verb.arguments and not files["gguf_run"]:
        return "not run: it needs --gguf-run | |"
    cells = {"cli": " | ", "api": ""}

    def measure(server: dict[str, Any]) -> None:
        for way in ways:
            with tempfile.TemporaryDirectory() as scratch:
                outputs = {"out": Path(scratch, "out"), "file": Path(scratch, "out.jsonl")}
                named = files | outputs | {"url": f"{server.get('url')}/v1"}
                cells[way] = _time_command(verb, named) if way == "cli" else apart(_time_call, verb.name, named)

    if "{url}" in verb.arguments:
        run_eartune("serve", "--model", files["run"], "--port", 0, "--no-base", client=measure)
    else:
        measure({})
    return " | ".join(cells.values())


def _time_command(verb: Verb, files: dict[str, Any]) -> str:
    words = [word.format_map(files) for word in shlex.split(f"{verb.name} {verb.arguments}", comments=True)]
    client = (lambda server: upload_clips(server, files["dev"])) if verb.name == "serve" else None
    seconds, peak, _ = run_eartune(*words, client=client)
    return f"{seconds:.2f} | {peak:.2f}"


def _time_call(name: str, files: dict[str, Any]) -> str:
    verb, started = next(verb for verb in VERBS if verb.name == name), time.perf_counter()
    verb.call(SimpleNamespace(**files))
    return f"{time.perf_counter() - started:.2f}"


def _make(function: str, *arguments: Any) -> dict[str, Any]:
    """Apart, because making the inputs imports torch."""
    return getattr(import_module("verb_inputs"), function)(*arguments)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help="Verbs, or their first words. Default: all.")
    models = parser.add_mutually_exclusive_group(required=True)
    models.add_argument("--run", type=Path, help="A finished run on --encoder and --llm. Its report is written again.")
    models.add_argument("--random-tiny", action="store_true")
    parser.add_argument("--gguf-run", type=Path, help="A run with encoder.window=llama_cpp, for that export.")
    parser.add_argument("--encoder", default="openai/whisper-base")
    parser.add_argument("--llm", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--speech", type=Path, default=SPEECH / "fsdd", help="Has train, dev and test .json, of words.")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    options, failed = parser.parse_args(), False
    verbs = [verb for verb in VERBS if not options.names or {verb.name, verb.name.split()[0]} & set(options.names)]
    if unknown := set(options.names) - {name for verb in verbs for name in (verb.name, verb.name.split()[0])}:
        parser.error(f"there is no verb {min(unknown)!r} here.")
    print("Tiny random models, on synthetic tones." if options.random_tiny else f"{options.run}, on {options.speech}.")
    print("\n| verb | input | command, s | its peak GB | Python call, s |\n|---|---|--:|--:|--:|", flush=True)
    with tempfile.TemporaryDirectory() as name:
        given = apart(_make, "write_tiny_run", Path(name)) if options.random_tiny else vars(options)
        inputs = [
            given | apart(_make, "write_inputs", Path(name, size), size, given["speech"]) for size in options.sizes
        ]
        for verb in verbs:
            sized = next((key for key in re.findall(r"{(\w+)}", verb.arguments) if key in inputs[0]["sizes"]), None)
            for files in inputs if sized else inputs[:1]:
                try:
                    figures = time_verb(verb, files, options.ways)
                except Exception as error:
                    say(f"{verb.name}: {type(error).__name__}: {error}")
                    figures, failed = "failed | |", True
                print(f"| `{verb.name}` | {files['sizes'].get(sized, '')} | {figures} |", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
