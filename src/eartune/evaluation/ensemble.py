"""Several models, or one model at several speeds, whose transcripts vote."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import locate, model_fingerprint
from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import StrPath, listed, read_json, write_json
from eartune.core.fingerprint import data_fingerprint, fingerprint
from eartune.core.records import Example
from eartune.data.perturb import at_speed
from eartune.evaluation.files import prediction_settings
from eartune.recipe.asking import as_trained, fit_to_data
from eartune.recipe.schema import Recipe
from eartune.results.store import PredictionStore
from eartune.results.voting import MAX_SYSTEMS
from eartune.tasks.registry import TASKS

FORMAT_VERSION = 1
# For fewer models than it takes to outvote one.
DEFAULT_SPEEDS = (0.95, 1.0, 1.05)
FEWEST_VOTERS = 3


@dataclass(frozen=True)
class Ensemble:
    """Every model decodes at every speed. `models` maps the name that the user gave to its folder."""

    models: dict[str, Path]
    speeds: tuple[float, ...]

    @classmethod
    def of(cls, models: StrPath | Sequence[StrPath], speeds: Sequence[float]) -> "Ensemble":
        names = [str(name) for name in listed(models)]
        speeds = tuple(dict.fromkeys(speeds)) or (DEFAULT_SPEEDS if len(names) < FEWEST_VOTERS else (1.0,))
        if not all(0.5 <= speed <= 2 for speed in speeds):
            raise UsageError("--speed must be from 0.5 to 2, such as 0.95.")
        if not FEWEST_VOTERS <= (voters := len(names) * len(speeds)) <= MAX_SYSTEMS:
            raise UsageError(
                f"a vote takes from {FEWEST_VOTERS} to {MAX_SYSTEMS} decodes, and these models and speeds give "
                f"{voters}. Repeat the model's option or --speed."
            )
        folders = {name: locate(name) for name in names}
        if len(set(map(model_fingerprint, folders.values()))) < len(names):
            raise UsageError("one model is given twice, so it would vote twice. Leave one out.")
        for name, folder in folders.items():
            if (task := ModelInfo.load(folder).task) and not TASKS[task].transcribes:
                raise EartuneError(f"this model was tuned for {task}, and voting is for transcripts.", name)
        return cls(folders, speeds)

    def decode(self, examples: Sequence[Example], asked: Recipe, folder: Path) -> list[dict[str, Any]]:
        """Each member's model, speed, predictions file and decoding time. What `folder` has already is not redone."""
        members, data = [], data_fingerprint(examples)
        copies = {speed: at_speed(examples, speed, folder / "audio") for speed in self.speeds}
        for name, checkpoint in self.models.items():
            recipe, task = as_trained(asked.with_defaults({"task": "asr"}), ModelInfo.load(checkpoint))
            recipe, task = fit_to_data(recipe, task, examples)
            predictor = None
            for speed in self.speeds:
                stamp = fingerprint(model_fingerprint(checkpoint), data, prediction_settings(recipe), speed)
                file = folder / f"{stamp[:12]}-speed{speed:g}.jsonl"
                timing = file.with_suffix(".time.json")
                store = PredictionStore(file, stamp, overwrite=not timing.is_file())
                if store.finished() is None:
                    from eartune.evaluation.predict import Predictor

                    predictor = predictor or Predictor.load(checkpoint, recipe, task)
                    rows = [replace(row, audio=copy.audio) for row, copy in zip(examples, copies[speed], strict=True)]
                    started = time.perf_counter()
                    predictor.predict(rows, f"{name} at speed {speed:g}", store)
                    write_json(timing, {"format_version": FORMAT_VERSION, "seconds": time.perf_counter() - started})
                members.append(
                    {"model": name, "speed": speed, "file": str(file), "seconds": read_json(timing)["seconds"]}
                )
            if predictor:
                predictor.model.release()
        return members
