"""The training loop."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from eartune.audio.decode import load_audio
from eartune.core.errors import EartuneError
from eartune.core.parallel import prefetch
from eartune.core.progress import progress, say
from eartune.data.blend import seeded
from eartune.models.adapt.parts import adapt, trainable
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.resolved import Resolved
from eartune.runs.averaging import step_name
from eartune.runs.run import Run
from eartune.training.backward import enter_training
from eartune.training.batches import Batch, load_batch
from eartune.training.checkpoints import Checkpoints, Position
from eartune.training.cuda_graph import GraphedDecoder, can_graph
from eartune.training.distributed.ranks import Ranks
from eartune.training.events import scalar_log
from eartune.training.examples import LABELLED, TrainSet
from eartune.training.init.alignment import align_connector
from eartune.training.init.linear import linear_init
from eartune.training.objectives.cross_entropy import cross_entropy
from eartune.training.objectives.objective import Objective
from eartune.training.optimizer import learning_rate_scale
from eartune.training.schedule import Sample, Schedule, balance, into_packs
from eartune.training.update import Updater

_MEMORY_CLIPS = 4
# A second non-finite step within this many is a fault and not bad luck.
_RECURRENCE_STEPS = 1000


def memory_waves(model: SpeechLM, train_set: TrainSet) -> list[Tensor]:
    """Clips from across the training set. The seed plays no part, so runs on the same data share a cache."""
    examples = train_set.examples[:: -(-len(train_set.examples) // _MEMORY_CLIPS)]
    return [torch.from_numpy(load_audio(example.request.audio[0])).to(model.compute.device) for example in examples]


def prepare_model(model: SpeechLM, train_set: TrainSet, recipe: Resolved) -> None:
    """Open the parts that train, and give a windowed encoder its first memory of padding."""
    adapt(model, recipe)
    with model.compute.autocast():
        model.update_padding_memory(memory_waves(model, train_set), step=0)


class _Loaded(NamedTuple):
    """A step's rows for each rank, and this rank's batches with the weight of each one's token losses."""

    samples: list[list[Sample]]
    batches: list[tuple[Batch, float]]


class Trainer:
    """Takes a model from `prepare_model`. `objectives` are for other sources than `LABELLED`."""

    def __init__(
        self,
        model: SpeechLM,
        train_set: TrainSet,
        encoder: AudioEncoder,
        recipe: Resolved,
        ranks: Ranks | None = None,
        objectives: Mapping[str, Objective] | None = None,
    ) -> None:
        self._model, self.train_set, self.encoder, self._recipe = model, train_set, encoder, recipe
        self._ranks, self._objectives = ranks or Ranks(), {LABELLED: cross_entropy, **(objectives or {})}
        self._graph: GraphedDecoder | None = None
        self.schedule = Schedule(train_set, recipe.train.epochs, recipe.train.tokens_per_step, recipe.seed)
        # Later points lie closer together, since that is where the best checkpoint usually is.
        shares = [((point + 1) / recipe.train.evaluations) ** 0.6 for point in range(recipe.train.evaluations)]
        self.evaluation_steps = sorted({max(1, round(share * len(self.schedule))) for share in shares})
        self.position = Position()
        # What this process has spent on each stage before the first step.
        self.setup_seconds = {"encoding": 0.0, "alignment": 0.0}

    def train(self, run: Run, evaluate: Callable[[int], dict[str, float]]) -> Position:
        """Train to the end from wherever the run stopped. `evaluate` gets each candidate's step while it is loaded.

        Every rank calls this, and ends with the same weights.
        """
        ranks, started = self._ranks, time.perf_counter()
        checkpoints = Checkpoints(run, self._model)
        updater = self._resume(run, checkpoints)
        position, waves = self.position, memory_waves(self._model, self.train_set)
        steps = prefetch(self._load, self.schedule.steps_after(position.step), ahead=4)
        with (
            scalar_log(run.tensorboard if ranks.is_main else None, position.step + 1) as log,
            progress("Training", len(self.schedule), position.step) as advance,
        ):
            while True:
                is_candidate = position.step in self.evaluation_steps
                is_due = time.perf_counter() - started >= self._recipe.speed.save_seconds
                if ranks.broadcast(is_candidate or is_due):
                    with updater.shards.whole():
                        if is_candidate and ranks.is_main:
                            checkpoints.save(step_name(position.step))
                        position.seconds += time.perf_counter() - started
                        updater.save(checkpoints, position)
                        for name, value in evaluate(position.step).items() if is_candidate else ():
                            log(name, value, position.step)
                    started = time.perf_counter()
                if not (loaded := next(steps, None)):
                    self._graph = None
                    updater.shards.close()
                    return position
                if (loss := self._step(loaded, updater, position)) is not None:
                    position.losses.append((position.step, round(loss, 5)))
                    log("train/loss", loss, position.step)
                with self._model.compute.autocast():
                    self._model.update_padding_memory(waves, position.step)
                advance(1)

    def _resume(self, run: Run, checkpoints: Checkpoints) -> Updater:
        saved = checkpoints.load_state()
        moments, self.position = saved or ({}, Position())
        if bool(saved) != self._ranks.broadcast(bool(saved)):
            cause = "this process does not see the first one's checkpoint."
            raise EartuneError(f"{cause} Put --out on a shared disk.", run.folder)
        if saved:
            say(f"Resuming after step {self.position.step} of {len(self.schedule)}.")
        self._prepare(resumed=bool(saved))
        return Updater(self._model, self._recipe, self._ranks, moments)

    def _prepare(self, resumed: bool) -> None:
        model, ranks, recipe, started = self._model.eval(), self._ranks, self._recipe, time.perf_counter()
        aligns = recipe.connector.align_epochs and not resumed
        encoder_trains = bool(trainable(model.parts()["encoder"]))
        if aligns or not (encoder_trains or recipe.augment.noise or recipe.augment.specaugment):
            examples = ranks.share(self.train_set.examples)
            clips = [clip for example in examples for clip in example.request.audio]
            self.encoder.fill(clips, [count for example in examples for count in example.clip_lengths])
            ranks.all_gather(None)
        encoded = time.perf_counter()
        if aligns and ranks.is_main:
            align_connector(model, self.train_set, self.encoder, recipe)
        if recipe.connector.head_start and not resumed and ranks.is_main:
            linear_init(model, self.train_set, self.encoder)
        self.setup_seconds = {"encoding": encoded - started, "alignment": time.perf_counter() - encoded}
        ranks.broadcast_tensors(model.checkpoint_tensors().values())
        if encoder_trains:
            self.encoder = AudioEncoder(model, training=True)
        # Each source has packs of its own, and a graph takes only one pack in a step.
        if can_graph(model, recipe) and not ranks.sharded and len(self._objectives) == 1:
            enter_training(model)
            self._graph = GraphedDecoder(model, recipe.train.tokens_per_step)

    def _load(self, samples: list[Sample]) -> _Loaded:
        by_rank = [self._packs(share) for share in balance(samples, self._ranks.size)]
        own, weight = by_rank[self._ranks.rank], 1 / self._labels(samples).sum()
        # Each pack gathers the shards from every rank, so one that has fewer repeats a row that counts for nothing.
        idle = max(map(len, by_rank)) - len(own) if self._ranks.sharded else 0
        packs = [(pack, float(weight)) for pack in own] + [([min(samples, key=lambda sample: sample.cost)], 0.0)] * idle
        examples = self.train_set.examples
        batches = [(load_batch(self._model, examples, pack, self.encoder, self._recipe), w) for pack, w in packs]
        return _Loaded([[sample for pack in share for sample in pack] for share in by_rank], batches)

    def _packs(self, samples: list[Sample]) -> list[list[Sample]]:
        budget = (
            self._recipe.speed.tokens_per_pack or self._recipe.train.tokens_per_step
        ) - self.train_set.prefix_length
        by_source = defaultdict(list)
        for sample in samples:
            by_source[self.train_set.examples[sample.example].source].append(sample)
        return [pack for own in by_source.values() for pack in into_packs(own, budget, bool(self._model.unpackable))]

    def _labels(self, samples: list[Sample]) -> np.ndarray:
        return self.train_set.target_lengths[[sample.example for sample in samples]]

    def _step(self, loaded: _Loaded, updater: Updater, position: Position) -> float | None:
        """One update. Returns its loss, or None if it was not finite and so was not applied."""
        torch.manual_seed(int(seeded(self._recipe.seed, 4, position.step).integers(1 << 62)) + self._ranks.rank)
        by_batch, norm = updater.differentiate(loaded.batches, self.encoder, self._graph, self._objectives)
        counted = [losses.tolist() for losses, (_, weight) in zip(by_batch, loaded.batches, strict=True) if weight]
        losses = np.array([loss for share in self._ranks.all_gather(counted) for batch in share for loss in batch])
        loss = float(losses.mean())
        finite = math.isfinite(norm + loss)
        updater.apply(learning_rate_scale(position.step, self._recipe.train.warmup_steps, len(self.schedule)), finite)
        position.step += 1
        if not finite:
            self._note_skipped(position, [sample for share in loaded.samples for sample in share], losses)
        return loss if finite else None

    def _note_skipped(self, position: Position, samples: list[Sample], losses: np.ndarray) -> None:
        by_row = np.split(losses, self._labels(samples).cumsum()[:-1])
        blamed = [sample for sample, row in zip(samples, by_row, strict=True) if not np.isfinite(row).all()] or samples
        places = "; ".join(self.train_set.examples[sample.example].place for sample in blamed[:20])
        if position.skipped and position.step - position.skipped[-1] <= _RECURRENCE_STEPS:
            raise EartuneError(
                f"the loss or its gradient was not finite at step {position.skipped[-1]} and again at step "
                f"{position.step}, on these rows: {places}. Neither update was applied. Check those rows, or lower "
                "the learning rates (encoder.lr, connector.lr, llm.lr)."
            )
        say(f"Step {position.step} was not finite and was skipped. Its rows: {places}")
        position.skipped.append(position.step)
