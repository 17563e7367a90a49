"""A finished composed run on real vLLM: by embeddings, by audio, and with the base LLM served in its place.

python benchmarks/deploy_vllm.py RUN TEST_MANIFEST --python ENV/bin/python --out FOLDER [--other RUN] [--args "..."]
"""

import argparse
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import eartune
from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import locate
from eartune.core.errors import EartuneError
from eartune.data.check import load_checked
from eartune.decoding.backends import same_weights
from eartune.decoding.backends.routes import AudioRoute, EmbeddingsRoute
from eartune.decoding.backends.server import Server, scratch_folder
from eartune.decoding.backends.vllm import start_vllm
from eartune.evaluation.predict import Predictor
from eartune.models.loading import load_model
from eartune.recipe.asking import as_trained, request_for
from eartune.recipe.schema import Recipe
from eartune.results.store import load_predictions
from eartune.runs.run import Run


def by_embeddings(given: argparse.Namespace) -> dict[str, Any]:
    """As a user would: eartune starts the server, and stops it."""
    settings, out = {"vllm.python": given.python, "vllm.args": given.args}, given.out / "embeddings.jsonl"
    score = eartune.eval(given.run, given.data, out, engine="vllm", settings=settings, overwrite=True)
    own = {row["id"]: row["pred_text"] for row in load_predictions(Run(given.run).predictions_file("test", "tuned"))}
    same = sum(own[row["id"]] == row["pred_text"] for row in load_predictions(out))
    return {"same": same, "rows": score["rows"], "wer": score["value"], "decoder": score["decoder"]}


def by_audio(given: argparse.Namespace) -> dict[str, Any]:
    if not (export := given.out / "export").exists():
        eartune.export(given.run, export, format="vllm")
    with serving(export, given) as server:
        gaps = {
            "by audio": gap(given.run, given.data, server, AudioRoute),
            "by embeddings": gap(given.run, given.data, server, EmbeddingsRoute),
            "another seed": given.other and gap(given.other, given.data, server, EmbeddingsRoute),
        }
        settings = {"vllm.route": "audio"}
        return summary(eartune.verify(given.run, server.endpoint.url, given.data, settings=settings)) | {"gaps": gaps}


def base_in_its_place(given: argparse.Namespace) -> dict[str, Any]:
    base = Run(given.run).base_folders()[1]
    with serving(base, given) as server:
        url, refusal = server.endpoint.url, None
        try:
            eartune.eval(given.run, given.data, given.out / "base.jsonl", engine="vllm", settings={"vllm.url": url})
        except EartuneError as error:
            refusal = str(error)
        return {"eval": refusal, "verify": summary(eartune.verify(given.run, url, given.data, rows=8))}


@contextmanager
def serving(folder: Path, given: argparse.Namespace) -> Iterator[Server]:
    arguments = ["--dtype", "float32", "--enable-prompt-embeds"]
    recipe = Recipe.from_flat({"vllm.python": given.python, "vllm.args": given.args})
    with scratch_folder() as scratch, start_vllm(folder, arguments, recipe, scratch) as server:
        yield server


def gap(run: Path, data: str, server: Server, route_class: Any) -> float:
    """What the check of a server's weights measures, with `run` as the model."""
    recipe, task = as_trained(Recipe(dtype="float32"), ModelInfo.load(locate(run)))
    decoder = Predictor(load_model(run, recipe), recipe, task).local_decoder()
    route, examples, replies = route_class(decoder.backend, server), load_checked(data).examples, {}
    for example in examples[:: len(examples) // same_weights.PROBES][: same_weights.PROBES]:
        (generation,) = decoder.split(request_for(example, recipe))
        (prepared,) = route.prepare([generation])
        ask = partial(route.ask, generation=generation, prepared=prepared, with_likeliest=True)
        replies[generation] = server.endpoint.call(ask)
    return same_weights.mean_gap(decoder.backend, replies)


def summary(result: dict[str, Any]) -> dict[str, Any]:
    return result | {side: result[side]["value"] for side in ("builtin", "served")}


if __name__ == "__main__":
    steps = {"embeddings": by_embeddings, "audio": by_audio, "base": base_in_its_place}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("data", help="The run's test set.")
    parser.add_argument("--python", required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--other", type=Path, help="The same recipe under another seed.")
    parser.add_argument("--args", default="")
    parser.add_argument("--steps", nargs="+", choices=steps, default=list(steps))
    options = parser.parse_args()
    for name in options.steps:
        print(name, json.dumps(steps[name](options)), flush=True)
