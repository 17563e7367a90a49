"""The run folder. No other file knows its layout."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from eartune.checkpoint.base_ref import BaseRef
from eartune.checkpoint.source import MODEL_FOLDER
from eartune.core.errors import EartuneError
from eartune.core.files import StrPath, read_json, write_json
from eartune.core.fingerprint import fingerprint
from eartune.core.outputs import WorkFolder
from eartune.core.progress import say
from eartune.core.stored import LATER_SETTINGS, fields_explained, read_stored
from eartune.recipe.load import load_recipe, save_recipe
from eartune.recipe.resolved import Resolved
from eartune.recipe.schema import Recipe, without_speed
from eartune.results.report import Report
from eartune.results.store import PredictionStore
from eartune.runs.averaging import BASE_STEP, best_steps, checkpoints_to_keep, step_name
from eartune.runs.verdict import with_verdict


class Run(WorkFolder):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.model = folder / MODEL_FOLDER
        self.checkpoints = folder / "checkpoints"
        self.predictions = folder / "predictions"
        self.tensorboard = folder / "tensorboard"
        self.report_file = folder / "report.json"
        self.page = folder / "report.html"
        # A manifest of some of the rows that trained.
        self.train_sample = folder / "train-sample.jsonl"
        self._recipe_file = folder / "recipe.yaml"
        self._sweep_file = folder / "prompts.json"

    @classmethod
    def finished(cls, folder: StrPath) -> "Run":
        run = cls(Path(folder))
        if not (run.started and run.report_file.is_file()):
            raise EartuneError("this is not a finished run. Give the --out folder of `eartune finetune`.", folder)
        return run

    @classmethod
    def of_model(cls, folder: Path) -> "Run | None":
        """The run that a model's folder lies in, if it does."""
        run = cls(folder.parent)
        return run if folder == run.model and run.started else None

    def checkpoint(self, name: str) -> Path:
        return self.checkpoints / f"{name}.safetensors"

    def kept_steps(self) -> list[int]:
        """The steps of a finished run whose checkpoints are still there, best on dev first."""
        return [step for step in best_steps(self.report()) if self.checkpoint(step_name(step)).is_file()]

    def predictions_file(self, split: str, name: str) -> Path:
        """`name` says which weights made them, such as "baseline", "step-120" or "tuned"."""
        return self.predictions / f"{split}.{name}.jsonl"

    def prediction_store(self, split: str, name: str) -> PredictionStore:
        return PredictionStore(
            self.predictions_file(split, name), fingerprint(self.record()["fingerprint"], split, name)
        )

    def bases(self, required: bool = False) -> list[BaseRef]:
        if not (bases := self.record()["bases"]) and required:
            raise EartuneError("this run does not record its base. Train it again.", self.folder)
        return [BaseRef(**base) for base in bases]

    def base_folders(self) -> list[Path]:
        return [base.find(self.record_file) for base in self.bases(required=True)]

    @property
    def has_recipe(self) -> bool:
        return self.started and self._recipe_file.is_file()

    def recipe(self) -> Resolved:
        return Resolved.from_flat(LATER_SETTINGS | load_recipe(self._recipe_file).flat(only_given=True))

    def sweep(self) -> dict[str, Any] | None:
        """The prompt search, if the run made one."""
        return read_json(self._sweep_file) if self._sweep_file.is_file() else None

    def report(self) -> Report:
        stored = read_stored(self.report_file, "report")
        with fields_explained(self.report_file):
            return with_verdict(stored, stored["verdict"]["refusal"])

    def finished_report(self) -> Report | None:
        """For a command that is repeated: the report, if there is nothing left to do."""
        if not (self.started and self.report_file.is_file()):
            return None
        report = self.report()
        if report["verdict"]["exported"] and not self.model.is_dir():
            cause = "this run is finished, but its model/ is gone."
            raise EartuneError(f"{cause} Put it back, or choose another --out.", self.folder)
        self._remove_spent_checkpoints(report)
        say("This run is finished already.")
        return report

    def settings_for(self, asked: Recipe) -> Recipe:
        """A run that has begun goes on with what it resolved, at the speed that is asked now. Others are refused."""
        if not self.started:
            return asked
        stored = self.recipe() if self.has_recipe else Recipe()
        before, now = self.record().get("settings", {}), _identity(asked)
        # What is asked for the first time may spell out what was resolved. What is no longer asked has its default.
        was, is_now = stored.flat() | before, Recipe().flat() | now
        self._refuse([name for name in before | now if fingerprint(was[name]) != fingerprint(is_now[name])])
        recipe = asked.replace(without_speed(stored.flat(only_given=True)))
        # Packs were sized to the memory that was free, and another size would sum the gradients in another order.
        same_device = recipe.speed.device == stored.speed.device
        return recipe.with_defaults({"train.tokens_per_pack": stored.speed.tokens_per_pack} if same_device else {})

    def begin(
        self,
        inputs: Mapping[str, Any],
        bases: Sequence[Path],
        asked: Recipe,
        resolved: Resolved,
        sweep: dict[str, Any] | None,
    ) -> None:
        settings = self.record()["settings"] if self.started else _identity(asked)
        # Where the bases lie is not among the inputs, so they may move between restarts.
        self.start(inputs, settings=settings, bases=[BaseRef.of(base) for base in bases])
        if sweep:
            write_json(self._sweep_file, sweep)
        # Last: until it is there, a restart resolves everything again.
        save_recipe(resolved, self._recipe_file)

    def finish(self, report: Report) -> None:
        """Mark the run as finished."""
        write_json(self.report_file, report)
        self._remove_spent_checkpoints(report)

    def _remove_spent_checkpoints(self, report: Report) -> None:
        """The state to resume from goes last, so that it tells of a stop before this was done."""
        if self.checkpoint("resume").exists():
            own = {step_name(step) for step in (BASE_STEP, *best_steps(report))}
            for name in [*sorted(own - checkpoints_to_keep(report)), "resume"]:
                self.checkpoint(name).unlink(missing_ok=True)

    def free_bytes(self) -> int:
        """On its disk, counting the weights that it holds already as free."""
        nearest = next(each for each in (self.folder, *self.folder.absolute().parents) if each.is_dir())
        held = sum(file.stat().st_size for file in self.folder.rglob("*.safetensors")) if self.started else 0
        return shutil.disk_usage(nearest).free + held


def _identity(asked: Recipe) -> dict[str, Any]:
    """The settings that the user gave and that bear on the result."""
    given = without_speed(asked.flat(only_given=True))
    return {name: value for name, value in given.items() if (name, value) != ("dtype", "auto")}
