"""Models with a closed set of labels. They score a batch in one pass, and a probe writes no tokens at all."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from eartune.core.records import Prediction, Request
from eartune.decoding.backends.builtin import Feed, TorchBackend
from eartune.decoding.decoder import Decoder
from eartune.decoding.generation import Generation


@dataclass(eq=False)
class LabelGeneration(Generation):
    """A whole request, in however many windows it is heard."""

    whole: Request = field(kw_only=True)
    prediction: Prediction | None = None


def stream_labels(decoder: Decoder[TorchBackend], feed: Feed, rows: int) -> Iterator[Generation]:
    """As `TorchBackend.stream`. Each batch is the jobs that came while the last one was scored."""
    while generations := _take(feed, rows):
        for prediction in decoder.generate(
            [replace(generation.whole, id=name) for name, generation in generations.items()]
        ):
            generation = generations[prediction.id]
            generation.prediction, generation.finish_reason = prediction, prediction.finish_reason
            generation.tokens = decoder.processor.tokenize(prediction.text)
            yield generation


def _take(feed: Feed, rows: int) -> dict[str, LabelGeneration]:
    generations: dict[str, LabelGeneration] = {}
    while len(generations) < rows and (ready := feed(not generations)):
        assert isinstance(ready[0], LabelGeneration)
        generations[str(len(generations))] = ready[0]
    return generations
