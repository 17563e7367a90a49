"""Every process of a run but the first. It trains and decodes its share when told to, and writes nothing in the run."""

import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stderr, suppress
from pathlib import Path
from traceback import format_exc
from typing import Any

import torch

from eartune.checkpoint.info import ModelInfo
from eartune.core.errors import EartuneError
from eartune.core.progress import logger
from eartune.core.records import Request
from eartune.evaluation.predict import Predictor
from eartune.finetuning.distributed.launch import init_process_group
from eartune.finetuning.setup import make_trainer
from eartune.models.adapt.four_bit import release_originals
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.loading import open_bases
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.resolved import Resolved
from eartune.recipe.schema import Recipe
from eartune.results.report import Report
from eartune.runs.run import Run
from eartune.tasks.task import Task
from eartune.training.anchor import Anchor
from eartune.training.distributed.ranks import LostRankError, Ranks
from eartune.training.examples import TrainSet
from eartune.training.loop import prepare_model


def work(ranks: Ranks) -> Report:
    """Serve the main process until the run is over, and return its report."""
    # The main process says all that there is to say.
    with Path(os.devnull).open("w") as nowhere, redirect_stderr(nowhere):
        (report,) = Worker(ranks).serve(until="finish")
    return report


class Worker:
    _model: SpeechLM

    def __init__(self, ranks: Ranks) -> None:
        self._ranks = ranks
        self._encoder: AudioEncoder | None = None

    def serve(self, until: str) -> tuple[Any, ...]:
        while True:
            name, arguments = self._ranks.broadcast()
            if name == until:
                return arguments
            getattr(self, name)(*arguments)

    def open(self, bases: Sequence[Path], recipe: Recipe) -> None:
        if hasattr(self, "_model"):
            self._model.release()
            release_originals(self._model)
        self._model, self._encoder = open_bases(bases, recipe), None
        self._ranks.all_gather(None)

    def prepare(self, recipe: Resolved, train_set: TrainSet, info: ModelInfo) -> None:
        prepare_model(self._model, train_set, recipe)
        # It limits the windows, which every rank must plan alike.
        self._model.info = info
        self._trainer, self._encoder = make_trainer(self._model, train_set, recipe, self._ranks)

    def train(self, run: Run, train_set: TrainSet, anchor: Anchor | None) -> None:
        trainer = self._trainer.with_rows(train_set, anchor)
        trainer.unsuppress_tokens()
        trainer.train(run, lambda step: dict(self.serve(until="continue")))

    def copy_weights(self, shapes: Sequence[torch.Size], info: ModelInfo) -> None:
        self._model.info, weights = info, self._model.checkpoint_tensors().values()
        # A mean of checkpoints has LoRA of a higher rank.
        for tensor, shape in zip(weights, shapes, strict=True):
            tensor.data = tensor.data if tensor.shape == shape else tensor.new_empty(shape)
        self._ranks.broadcast_tensors(weights)

    def decode(self, recipe: Recipe, task: Task, requests: Sequence[Request], drafts: Mapping[str, str]) -> None:
        with Predictor(self._model, recipe, task, self._encoder, builtin=True).open() as decoder:
            self._ranks.all_gather(list(decoder.generate(self._ranks.share(requests), drafts)))


def _main(device: str, parallel: str, rank: str, store: str, size: str) -> None:
    with suppress(LostRankError), init_process_group(device, parallel, int(rank), Path(store), int(size)) as ranks:
        try:
            work(ranks)
        except LostRankError:
            raise
        except Exception as error:
            # Said before leaving, since the main process ends this process as soon as it has left.
            logger().error(f"Error in process {rank}: {error if isinstance(error, EartuneError) else format_exc()}")


if __name__ == "__main__":
    _main(*sys.argv[1:])
