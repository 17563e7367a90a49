"""How far a tuned Whisper's predictions through the `memory` window are from those through its native one.

python benchmarks/memory_divergence.py openai/whisper-tiny RUN ../shared/data/speechocean/dev.json
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from eartune.audio.decode import load_audio
from eartune.checkpoint.source import locate
from eartune.core.records import TRANSCRIBE, Request
from eartune.data.read import read_examples
from eartune.decoding.waves import WaveDecoder
from eartune.models.loading import load_model
from eartune.models.scoring import Question
from eartune.recipe.schema import Recipe

REMEMBERED, SCORED = 4, 16


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base")
    parser.add_argument("tuned")
    parser.add_argument("data", type=Path)
    options, asked = parser.parse_args(), Request("", (), TRANSCRIBE)
    base, tuned = (load_model(locate(name), Recipe()) for name in (options.base, options.tuned))
    examples = read_examples(options.data)
    examples = examples[:: len(examples) // (REMEMBERED + SCORED)][: REMEMBERED + SCORED]
    waves = [load_audio(each.audio[0]) for each in examples]
    remembered = [torch.from_numpy(wave).to(tuned.compute.device) for wave in waves[:REMEMBERED]]
    native, waves = WaveDecoder(tuned, asked), waves[REMEMBERED:]
    heard = native.hear(waves)
    answers = native.write([native.row(clip, examples[0].language) for clip in heard], heard)

    def log_probs(clips: list) -> np.ndarray:
        questions = [
            Question(each.row, [clip.encoded], [each.tokens]) for each, clip in zip(answers, clips, strict=True)
        ]
        return np.concatenate([score.distributions for score in tuned.score(questions, distributions=True)])

    exact = log_probs(heard)
    for name, source in (("its own memory", tuned), ("the base's memory, never refreshed", base)):
        with source.compute.autocast():
            source.update_padding_memory(remembered, step=0)
        for key, tensor in tuned.padding_memory().items():
            tensor.copy_(source.padding_memory()[key])
        found = log_probs(WaveDecoder(tuned, asked, training=True).hear(waves))
        print(f"KL divergence a token, with {name}: {(np.exp(exact) * (exact - found)).sum(-1).mean():.4f}")


if __name__ == "__main__":
    main()
