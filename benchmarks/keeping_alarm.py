"""What the built-in audio says of any tuned models, such as those of an earlier release.

python benchmarks/keeping_alarm.py openai/whisper-tiny MODEL...
"""

import argparse

from eartune.checkpoint.source import locate
from eartune.core.records import TRANSCRIBE, Request
from eartune.decoding.waves import WaveDecoder
from eartune.evaluation.stand_in import StandIn
from eartune.models.loading import load_model
from eartune.recipe.schema import Recipe
from eartune.results.kept import judge
from eartune.synthesis.general_speech import built_in


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("base")
    parser.add_argument("models", nargs="+", metavar="MODEL")
    options, recipe, audio = parser.parse_args(), Recipe(), built_in()

    def decoder(name: str) -> WaveDecoder:
        model = load_model(locate(name), recipe)
        return WaveDecoder(model, Request("", (), TRANSCRIBE), tokens_per_second=audio.tokens_per_second)

    base = decoder(options.base)
    stand_in = StandIn(base, audio.held_out, [], base.model.processor.window_seconds)
    before = stand_in.read(base)
    for name in options.models:
        print(name)
        for each in judge(before, stand_in.read(decoder(name)), recipe.guard.tolerance, model_labelled=False):
            print(f"  {each['name']}: {each['baseline']:.1f} to {each['tuned']:.1f}{', lost' * each['lost']}")


if __name__ == "__main__":
    main()
