"""Label scores against one forward of the model's own code for each label: how near, and how much faster.

python benchmarks/label_speed.py --model runs/tasks/fsdd --data ../shared/data/fsdd/dev.json
"""

import argparse
import time
from collections.abc import Sequence

import numpy as np
import torch

from eartune.audio.decode import count_samples
from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import locate
from eartune.core.records import Request
from eartune.data.read import read_examples
from eartune.evaluation.predict import Predictor
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.loading import load_model
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.asking import as_trained, fit_to_data, request_for
from eartune.recipe.schema import Recipe


@torch.no_grad()
def brute_force(model: SpeechLM, request: Request, labels: Sequence[str]) -> list[float]:
    """To be fair to it, the audio is encoded only once."""
    clips, samples = AudioEncoder(model).encode_clips(request.audio), list(map(count_samples, request.audio))
    scores = []
    for label in labels:
        row = model.processor.row(request, samples, label)
        log_probs = model.native_logits([row], clips)[0, len(row.prompt) - 1 :].double().log_softmax(-1)
        scores.append(float(log_probs[range(len(row.target)), row.target].sum()))
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", required=True)
    parser.add_argument("--rows", type=int, default=8)
    options = parser.parse_args()
    examples, folder = read_examples(options.data), locate(options.model)
    recipe, task = as_trained(Recipe(task="classification", dtype="float32"), ModelInfo.load(folder))
    recipe, task = fit_to_data(recipe, task, examples)
    model, labels = load_model(folder, recipe), recipe.labels or ()
    requests = [request_for(each, recipe) for each in examples[:: len(examples) // options.rows]]
    requests = requests[: options.rows]

    started = time.perf_counter()
    answers = Predictor(model, recipe, task).answer(requests, "Scoring")
    middle = time.perf_counter()
    expected = [brute_force(model, request, labels) for request in requests]
    ours, theirs = middle - started, time.perf_counter() - middle
    found = [[answer.scores[label] for label in labels] for answer in answers]
    print(f"{len(requests)} rows, {len(labels)} labels, {model.compute.name}")
    print(f"largest difference {np.abs(np.subtract(found, expected)).max():.1e}")
    print(f"eartune {ours:.2f} s, brute force {theirs:.2f} s: {theirs / ours:.1f}x")


if __name__ == "__main__":
    main()
