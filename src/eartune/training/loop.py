"""The training loop."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from eartune.audio.decode import load_audio
from eartune.core.errors import EartuneError
from eartune.core.parallel import prefetch
from eartune.core.progress import progress, say
from eartune.data.blend import seeded
from eartune.models.adapt import trainable
from eartune.models.hearing import Hearing
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.schema import Recipe
from eartune.training.align import align_connector
from eartune.training.batches import Batch, load_batch
from eartune.training.checkpoints import Checkpoints, Position
from eartune.training.corpus import Corpus
from eartune.training.loss import accumulate, enter_training
from eartune.training.optimizer import learning_rate_scale, make_optimizer
from eartune.training.replay import Replay, can_replay
from eartune.training.schedule import Draw, Schedule, into_packs

_CALIBRATION_CLIPS = 4
# A second non-finite step within this many is a fault and not bad luck.
_RECURRENCE_STEPS = 1000


def calibration_waves(model: SpeechLM, corpus: Corpus) -> list[Tensor]:
    """Clips from across the corpus. The seed plays no part, so runs on the same data share a cache."""
    lessons = corpus.lessons[:: -(-len(corpus.lessons) // _CALIBRATION_CLIPS)]
    return [torch.from_numpy(load_audio(lesson.request.audio[0])).to(model.compute.device) for lesson in lessons]


class Trainer:
    """Takes a recipe with nothing left open, and a model that it has been applied to."""

    def __init__(self, model: SpeechLM, corpus: Corpus, hearing: Hearing, recipe: Recipe) -> None:
        assert recipe.train.epochs and recipe.train.tokens_per_step
        self._model, self._corpus, self._hearing, self._recipe = model, corpus, hearing, recipe
        self._parameters = list(trainable(model).values())
        self._replay: Replay | None = None
        self.schedule = Schedule(corpus, recipe.train.epochs, recipe.train.tokens_per_step, recipe.seed)
        # Later points lie closer together, since that is where the best checkpoint usually is.
        points = recipe.train.evaluations or 1
        shares = [((point + 1) / points) ** 0.6 for point in range(points)]
        self.evaluation_steps = sorted({max(1, round(share * len(self.schedule))) for share in shares})

    def train(self, run: Path, evaluate: Callable[[int], dict[str, float]]) -> Position:
        """Train to the end from wherever the run stopped. `evaluate` gets each candidate's step while it is loaded."""
        optimizer, checkpoints = (
            make_optimizer(self._model, self._recipe),
            Checkpoints(run / "checkpoints", self._model),
        )
        started = time.perf_counter()
        if saved := checkpoints.load_state(optimizer):
            say(f"Resuming after step {saved.step} of {len(self.schedule)}.")
        position = saved or Position()
        self._prepare(resumed=bool(saved))
        waves = calibration_waves(self._model, self._corpus)
        steps = prefetch(self._load, self.schedule.steps_after(position.step), ahead=4)
        with (
            SummaryWriter(str(run / "tensorboard"), purge_step=position.step + 1) as events,
            progress("Training", len(self.schedule), position.step) as advance,
        ):
            while True:
                elapsed = time.perf_counter() - started
                is_candidate = position.step in self.evaluation_steps
                if is_candidate or elapsed >= self._recipe.train.save_seconds:
                    if is_candidate:
                        checkpoints.save_candidate(position.step)
                    position.seconds += time.perf_counter() - started
                    checkpoints.save_state(optimizer, position)
                    for name, value in evaluate(position.step).items() if is_candidate else ():
                        events.add_scalar(name, value, position.step)
                    started = time.perf_counter()
                if not (loaded := next(steps, None)):
                    self._replay = None
                    return position
                if (loss := self._step(*loaded, optimizer, position)) is not None:
                    position.losses.append((position.step, round(loss, 5)))
                    events.add_scalar("train/loss", loss, position.step)
                with self._model.compute.autocast():
                    self._model.calibrate(waves, position.step)
                advance(1)

    def _prepare(self, resumed: bool) -> None:
        self._model.eval()
        lessons, augment = self._corpus.lessons, self._recipe.augment
        aligns = self._recipe.connector.align_epochs and not resumed
        encoder_trains = bool(trainable(self._model.parts()["encoder"]))
        if aligns or not (encoder_trains or augment.noise or augment.specaugment):
            clips = [clip for lesson in lessons for clip in lesson.request.audio]
            self._hearing.fill(clips, [count for lesson in lessons for count in lesson.samples])
        if aligns:
            align_connector(self._model, self._corpus, self._hearing, self._recipe)
        if encoder_trains:
            self._hearing = Hearing(self._model, training=True)
        if can_replay(self._model, self._recipe):
            enter_training(self._model)
            self._replay = Replay(self._model, self._recipe.train.tokens_per_step or 0)

    def _load(self, draws: list[Draw]) -> tuple[list[Draw], list[Batch]]:
        assert self._recipe.train.tokens_per_pack
        budget = self._recipe.train.tokens_per_pack - self._corpus.prefix_length
        packs = into_packs(draws, budget, padded=bool(self._model.unpackable))
        return [draw for pack in packs for draw in pack], [
            load_batch(self._model, self._corpus.lessons, pack, self._hearing, self._recipe) for pack in packs
        ]

    def _step(
        self, draws: list[Draw], batches: list[Batch], optimizer: torch.optim.Optimizer, position: Position
    ) -> float | None:
        """One update. Returns its loss, or None if it was not finite and so was not applied."""
        torch.manual_seed(int(seeded(self._recipe.seed, 4, position.step).integers(1 << 62)))
        labels = sum(len(batch.labels) for batch in batches)
        losses = torch.cat(
            [accumulate(self._model, batch, self._hearing, self._recipe, 1 / labels, self._replay) for batch in batches]
        )
        norm = nn.utils.clip_grad_norm_(self._parameters, self._recipe.train.max_grad_norm)
        loss = losses.mean()
        finite = bool((norm + loss).isfinite())
        if finite:
            scale = learning_rate_scale(position.step, self._recipe.train.warmup_steps or 0, len(self.schedule))
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"] * scale
            optimizer.step()
        optimizer.zero_grad()
        position.step += 1
        if not finite:
            self._note_skipped(position, draws, losses)
        return float(loss) if finite else None

    def _note_skipped(self, position: Position, draws: list[Draw], losses: Tensor) -> None:
        by_row = losses.split([int(self._corpus.target_lengths[draw.lesson]) for draw in draws])
        blamed = [draw for draw, row in zip(draws, by_row, strict=True) if not row.isfinite().all()] or draws
        places = "; ".join(self._corpus.lessons[draw.lesson].place for draw in blamed[:20])
        if position.skipped and position.step - position.skipped[-1] <= _RECURRENCE_STEPS:
            raise EartuneError(
                f"the loss or its gradient was not finite at step {position.skipped[-1]} and again at step "
                f"{position.step}, on these rows: {places}. Neither update was applied. Check those rows, or lower "
                "the learning rates (encoder.lr, connector.lr, llm.lr)."
            )
        say(f"Step {position.step} was not finite and was skipped. Its rows: {places}")
        position.skipped.append(position.step)
