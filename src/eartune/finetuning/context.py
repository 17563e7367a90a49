"""What the stages of a run share."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from eartune.evaluation.held_out import HeldOut
from eartune.evaluation.predict import Predictor
from eartune.finetuning.distributed.coordinator import Coordinator
from eartune.finetuning.inputs import RunInputs
from eartune.finetuning.keeping import Keeper
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.resolved import Resolved
from eartune.results.report import Forecast, ProbeResult, Split, Workload
from eartune.runs.run import Run
from eartune.training.examples import TrainExample, clips_of
from eartune.training.loop import Trainer


@dataclass
class Context:
    """`predictor` decodes with the model as it is at the time. `checked` has the dev rows that the checks use."""

    run: Run
    inputs: RunInputs
    coordinator: Coordinator
    model: SpeechLM
    recipe: Resolved
    trainer: Trainer
    predictor: Predictor
    held_out: HeldOut
    checked: list[TrainExample]
    sweep: dict[str, Any] | None
    workload: Workload
    keeper: Keeper | None
    # What setting up added to the time of training, and when it ended.
    seconds: float
    ready_at: float
    # Later stages fill these in.
    consulting_seconds: float = 0.0
    forecast: Forecast | None = None
    probe: ProbeResult | None = None
    _encoded: dict[str, list[Tensor]] = field(default_factory=dict)

    @property
    def sampler(self) -> Predictor:
        """For a few rows: in this process, and without the encoder's cache."""
        return Predictor(self.model, self.recipe, self.inputs.task, builtin=True)

    @property
    def can_return_to_base(self) -> bool:
        """Moving towards the base may undo harm. An untrained connector is nothing to go back to."""
        is_measured = self.recipe.keep.enabled or "guard" in self.inputs.splits.held_out
        return is_measured and not (self.model.untrained or self.recipe.keep.specialize)

    def holding_checked(self, name: str) -> AbstractContextManager[None]:
        """The chosen weights, here `name`, meet these rows in selection and in two checks. They are encoded once."""
        encoder, clips = self.predictor.encoder, clips_of(self.checked)
        assert encoder
        if name not in self._encoded:
            self._encoded = {name: encoder.encode_clips(clips)}
        return encoder.holding(clips, self._encoded[name])

    def decode(self, split: Split, name: str, predictor: Predictor | None = None) -> list[dict[str, Any]]:
        return self.held_out.decode(self.run, predictor or self.predictor, split, name)
