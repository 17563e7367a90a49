"""The training loop."""

import math
import time
from collections.abc import Callable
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
from eartune.training.anchor import Anchor
from eartune.training.backward import enter_training
from eartune.training.batches import Batch, load_batch
from eartune.training.checkpoints import Checkpoints, Position
from eartune.training.cuda_graph import GraphedDecoder, can_graph
from eartune.training.distributed.ranks import Ranks
from eartune.training.events import scalar_log
from eartune.training.examples import Sample, TrainSet
from eartune.training.init.alignment import align_connector
from eartune.training.init.linear import linear_init
from eartune.training.optimizer import learning_rate_scale
from eartune.training.schedule import Schedule, balance, into_packs
from eartune.training.update import Updater
from eartune.training.windows import plan_windows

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
    """Some of this rank's rows in a step, and the weight of each of their token losses."""

    samples: list[Sample]
    batch: Batch
    weight: float


class Trainer:
    """Takes a model from `prepare_model`."""

    def __init__(
        self,
        model: SpeechLM,
        train_set: TrainSet,
        encoder: AudioEncoder,
        recipe: Resolved,
        ranks: Ranks | None = None,
        anchor: Anchor | None = None,
    ) -> None:
        self._model, self.train_set, self.encoder, self._recipe = model, train_set, encoder, recipe
        self._ranks, self.anchor = ranks or Ranks(), anchor
        self._graph: GraphedDecoder | None = None
        windows = plan_windows(model, train_set, recipe.windows)
        self.schedule = Schedule(train_set, recipe.train.epochs, recipe.train.tokens_per_step, recipe.seed, windows)
        # Later points lie closer together, since that is where the best checkpoint usually is.
        shares = [((point + 1) / recipe.train.evaluations) ** 0.6 for point in range(recipe.train.evaluations)]
        self.evaluation_steps = sorted({max(1, round(share * len(self.schedule))) for share in shares})
        self.position = Position()
        # What this process has spent on each stage before the first step.
        self.setup_seconds = {"encoding": 0.0, "alignment": 0.0}

    def with_rows(self, train_set: TrainSet, anchor: Anchor | None) -> "Trainer":
        """For what only the base's own readings can supply: labels in its style, and the anchor."""
        return Trainer(self._model, train_set, self.encoder, self._recipe, self._ranks, anchor)

    def unsuppress_tokens(self) -> None:
        """Let the model write whatever it is taught, and so also nothing."""
        nothing = {self._model.processor.terminator} if self._recipe.windows.non_speech else set()
        self._model.unsuppress_tokens(self.train_set.opening_tokens | nothing, self.train_set.tokens)

    def train(self, run: Run, evaluate: Callable[[int], dict[str, float]]) -> Position:
        """Train to the end from wherever the run stopped. `evaluate` gets each candidate's step while it is loaded.

        Every rank calls this, and ends with the same weights.
        """
        ranks, started = self._ranks, time.perf_counter()
        checkpoints = Checkpoints(run, self._model)
        updater = self._resume(run, checkpoints)
        position, waves = self.position, memory_waves(self._model, self.train_set)
        steps = prefetch(self._load, enumerate(self.schedule.steps_after(position.step), position.step), ahead=4)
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
                if (loaded := next(steps, None)) is None:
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
        return Updater(self._model, self._recipe, self._ranks, moments, self.anchor.held if self.anchor else {})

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
        if can_graph(model, recipe) and not ranks.sharded:
            enter_training(model)
            self._graph = GraphedDecoder(model, recipe.train.tokens_per_step)

    def _load(self, step: tuple[int, list[Sample]]) -> list[_Loaded]:
        number, labelled = step
        samples = labelled + (self.anchor.samples(number) if self.anchor else [])
        by_rank = [self._packs(share) for share in balance(samples, self._ranks.size)]
        lengths, own = self.train_set.target_lengths, by_rank[self._ranks.rank]
        # Only the rank that loads a window knows its exact length, so its rows' lengths stand for it.
        label_weight = 1 / sum(max(1, sum(int(lengths[row.example]) for row in each.rows)) for each in labelled)

        def load(pack: list[Sample]) -> _Loaded:
            if self.anchor and pack[0].anchors:
                return _Loaded(pack, self.anchor.batch(self._model, pack), self.anchor.position_weight)
            batch = load_batch(self._model, self.train_set.examples, pack, self.encoder, self._recipe)
            return _Loaded(pack, batch, label_weight)

        # Each pack gathers the shards from every rank, so one that has fewer repeats a row that counts for nothing.
        idle = max(map(len, by_rank)) - len(own) if self._ranks.sharded else 0
        cheapest = [min(labelled, key=lambda sample: sample.cost)]
        return [*map(load, own), *(load(cheapest)._replace(weight=0.0) for _ in range(idle))]

    def _packs(self, samples: list[Sample]) -> list[list[Sample]]:
        budget = (
            self._recipe.speed.tokens_per_pack or self._recipe.train.tokens_per_step
        ) - self.train_set.prefix_length
        by_loss = ([sample for sample in samples if sample.anchors == anchors] for anchors in (False, True))
        return [pack for own in by_loss for pack in into_packs(own, budget, bool(self._model.unpackable))]

    def _step(self, loaded: list[_Loaded], updater: Updater, position: Position) -> float | None:
        """One update. Returns its loss on the labels, or None if it was not finite and so was not applied."""
        torch.manual_seed(int(seeded(self._recipe.seed, 4, position.step).integers(1 << 62)) + self._ranks.rank)
        batches = [(each.batch, each.weight) for each in loaded]
        by_batch, norm = updater.differentiate(batches, self.encoder, self._graph)
        own = [
            (sample.example, losses.tolist())
            for each, values in zip(loaded, by_batch, strict=True)
            if each.weight and not each.batch.teacher
            for sample, losses in zip(
                each.samples, values.cpu().split([len(row.target) for row in each.batch.rows]), strict=True
            )
        ]
        by_row = [row for share in self._ranks.all_gather(own) for row in share]
        loss = float(np.mean([loss for _, losses in by_row for loss in losses]))
        finite = math.isfinite(norm + loss)
        updater.apply(learning_rate_scale(position.step, self._recipe.train.warmup_steps, len(self.schedule)), finite)
        position.step += 1
        if not finite:
            self._note_skipped(position, by_row)
        return loss if finite else None

    def _note_skipped(self, position: Position, by_row: list[tuple[int, list[float]]]) -> None:
        blamed = [row for row in by_row if not np.isfinite(row[1]).all()] or by_row
        places = "; ".join(self.train_set.examples[example].place for example, _ in blamed[:20])
        if position.skipped and position.step - position.skipped[-1] <= _RECURRENCE_STEPS:
            raise EartuneError(
                f"the loss or its gradient was not finite at step {position.skipped[-1]} and again at step "
                f"{position.step}, on these rows: {places}. Neither update was applied. Check those rows, or lower "
                "the learning rates (encoder.lr, connector.lr, llm.lr)."
            )
        say(f"Step {position.step} was not finite and was skipped. Its rows: {places}")
        position.skipped.append(position.step)
