"""What the stages of a run share."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from eartune.evaluation.checks import Losses
from eartune.evaluation.predict import Predictor
from eartune.finetuning.distributed.coordinator import Coordinator
from eartune.finetuning.setup import Setup
from eartune.results.report import Forecast, ProbeResult, Split, Workload
from eartune.runs.run import Run
from eartune.training.examples import TrainExample


@dataclass
class Context(Setup):
    run: Run
    coordinator: Coordinator
    sweep: dict[str, Any] | None
    workload: Workload
    # The seconds before the baseline, and those expected for writing and reloading the export.
    overheads: dict[str, float]
    # The dev rows that the checks use.
    checked: list[TrainExample]
    # Training fills these in.
    forecast: Forecast | None = None
    probe: ProbeResult | None = None

    @property
    def sampler(self) -> Predictor:
        """For a few rows: in this process, and without the encoder's cache."""
        return Predictor(self.model, self.recipe, self.inputs.task, builtin=True)

    @property
    def can_return_to_base(self) -> bool:
        """Moving towards the base may spare the guard. An untrained connector is nothing to go back to."""
        return "guard" in self.inputs.splits.held_out and not self.model.untrained

    def decode(self, split: Split, name: str, predictor: Predictor | None = None) -> list[dict[str, Any]]:
        return self.held_out.decode(self.run, predictor or self.predictor, split, name)


class Baseline(NamedTuple):
    """What the base did before training, beside its predictions."""

    losses: Losses
    on_silence: list[str]
