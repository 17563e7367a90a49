"""The main process's side of a run on several. The others wait for its messages, so the stages are written once."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from eartune.core.records import Prediction, Request
from eartune.decoding.decoder import Decoder
from eartune.evaluation.predict import Predictor
from eartune.models.loading import open_bases
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.schema import Recipe
from eartune.runs.run import Run
from eartune.training.checkpoints import Position
from eartune.training.distributed.ranks import Ranks
from eartune.training.loop import Trainer

# The workers' answers arrive a round at a time, so this bounds what a kill can lose.
_ROWS_A_RANK_IN_A_ROUND = 2048


class Coordinator:
    """With one process there are no workers, and each method does the work alone."""

    def __init__(self, ranks: Ranks | None = None) -> None:
        self.ranks = ranks or Ranks()

    def send(self, name: str, *arguments: Any) -> None:
        """Have every worker call its `Worker` method of this name."""
        self.ranks.broadcast((name, arguments))

    def open(self, bases: Sequence[Path], recipe: Recipe) -> SpeechLM:
        self.send("open", [base.resolve() for base in bases], recipe)
        model = open_bases(bases, recipe)
        # The workers must have read the files before they may move.
        self.ranks.all_gather(None)
        return model

    def train(self, trainer: Trainer, run: Run, evaluate: Callable[[int], dict[str, float]]) -> Position:
        def evaluate_together(step: int) -> dict[str, float]:
            scores = evaluate(step)
            self.send("continue")
            return scores

        self.send("train", Run(run.folder.resolve()), trainer.train_set, trainer.anchor)
        return trainer.train(run, evaluate_together)

    def distribute(
        self, predictor: Predictor, own: Decoder[Any], requests: Sequence[Request], drafts: Mapping[str, str]
    ) -> Iterator[Prediction]:
        """For a predictor of the model that `open` gave last."""
        ranks, model = self.ranks, predictor.model
        weights = model.checkpoint_tensors().values()
        self.send("copy_weights", [tensor.shape for tensor in weights], model.info)
        ranks.broadcast_tensors(weights)
        size = _ROWS_A_RANK_IN_A_ROUND * ranks.size if ranks.size > 1 else max(1, len(requests))
        for start in range(0, len(requests), size):
            chunk = requests[start : start + size]
            drafted = {each.id: drafts[each.id] for each in chunk if each.id in drafts}
            self.send("decode", predictor.recipe, predictor.task, chunk, drafted)
            yield from own.generate(ranks.share(chunk), drafted)
            for answers in ranks.all_gather(list[Prediction]()):
                yield from answers
