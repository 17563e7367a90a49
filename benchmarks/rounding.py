"""How far rounding alone moves a model's choices, which sets the margin of the check of optimizations.

python benchmarks/rounding.py --model openai/whisper-tiny --data ../shared/data/librispeech/test.json --rows 32

Each row is decoded with every optimization on. Then the model's own forward says, for each token that was written, by
how much it prefers another. The unit is the margin, so more than 1 fails the check.
"""

import argparse
from pathlib import Path

import numpy as np

from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import locate
from eartune.data.read import read_examples
from eartune.decoding.parity import shortfalls
from eartune.evaluation.predict import Predictor
from eartune.recipe.asking import as_trained, fit_to_data
from eartune.recipe.schema import Recipe


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", required=True)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=32)
    parser.add_argument("--dtype", default="bfloat16")
    options = parser.parse_args()
    examples, folder = read_examples(options.data), locate(options.model)
    examples = examples[:: max(1, len(examples) // options.rows)][: options.rows]
    recipe, task = fit_to_data(*as_trained(Recipe(dtype=options.dtype), ModelInfo.load(folder)), examples)
    predictor = Predictor.load(folder, recipe, task)
    decoder = predictor.local_decoder()
    pieces = [piece for example in examples for piece in decoder.split(predictor.request(example))]
    gaps = np.concatenate([shortfalls(predictor.model, each) for each in list(decoder.backend.run(pieces))])
    largest = ", ".join(f"{gap:.2f}" for gap in np.sort(gaps)[::-1][:5])
    print(f"{np.count_nonzero(gaps)} of {len(gaps)} tokens were not the model's own choice. The largest: {largest}")


if __name__ == "__main__":
    main()
