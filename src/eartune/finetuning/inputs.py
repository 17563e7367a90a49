"""What a run was asked for, read and checked without loading a model."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eartune.checkpoint.families.registry import locate_speech_model
from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import locate, model_fingerprint
from eartune.core.errors import UsageError
from eartune.core.files import StrPath, listed
from eartune.core.fingerprint import data_fingerprint, fingerprint
from eartune.evaluation.engine import identify_engine
from eartune.finetuning.default_rival import can_be_rival
from eartune.recipe.asking import as_inherited, fit_to_training
from eartune.recipe.load import recipe_from_options
from eartune.recipe.schema import Recipe
from eartune.results.checks import Checks
from eartune.results.report import SPLITS, Split
from eartune.runs.splits import Splits, load_splits
from eartune.tasks.task import Task

NO_RIVAL = "none"


@dataclass(frozen=True)
class RunArgs:
    """The models, files and settings as the user gave them. `names` is one speech model, or an encoder and an LLM."""

    names: list[str]
    train: list[StrPath]
    held_out: dict[Split, StrPath | None]
    rival: StrPath | None
    keep: list[StrPath]
    recipe: Recipe


@dataclass(frozen=True)
class RunInputs:
    """`recipe` has the task, the prompt and the labels settled."""

    args: RunArgs
    bases: list[Path]
    rivals: list[Path]
    splits: Splits
    task: Task
    recipe: Recipe
    checks: Checks
    # Neither the user, the model's info nor any row gave a prompt, so the run may choose one.
    prompt_is_open: bool
    started: float
    # Stands in where no rival was named. It is in no fingerprint, so a run may resume with or without it.
    default_rival: Path | None = None

    @property
    def rival(self) -> Path | None:
        return self.rivals[0] if self.rivals else self.default_rival

    def fingerprints(self) -> dict[str, Any]:
        """Of the contents, so that models and data may move. Take them before any row is skipped."""
        splits, vllm = self.splits, identify_engine(self.recipe, self.task, training=True)
        return {
            "base weights": model_fingerprint(*self.bases),
            "rival": model_fingerprint(*self.rivals),
            "train data": fingerprint(list(map(data_fingerprint, splits.train_sets)), splits.weights),
            **{f"{split} data": data_fingerprint(examples) for split, examples in splits.held_out.items()},
            **({"keep data": data_fingerprint(splits.keep)} if splits.keep else {}),
            **({"vLLM": vllm} if vllm else {}),
        }


def parse_args(given: Mapping[str, Any]) -> RunArgs:
    """From the keywords that name a run's models, data and settings."""
    options = dict(given)
    model, encoder, llm, train, rival, keep = (
        options.pop(key, None) for key in ("model", "encoder", "llm", "train", "rival", "keep")
    )
    if not (model and not encoder and not llm) and not (encoder and llm and not model):
        raise UsageError("give either --model, or both --encoder and --llm.")
    names = [str(name) for name in (model, encoder, llm) if name]
    held_out = {split: options.pop(split, None) for split in SPLITS}
    return RunArgs(names, listed(train), held_out, rival, listed(keep), recipe_from_options(options))


def read_inputs(args: RunArgs, recipe: Recipe) -> RunInputs:
    """`recipe` is the one in `args`, or what an unfinished run resolved."""
    started, checks = time.perf_counter(), Checks()
    is_whole = len(args.names) == 1
    bases = list(map(locate_speech_model if is_whole else locate, args.names))
    rivals = [locate_speech_model(args.rival)] if args.rival and args.rival != NO_RIVAL else []
    recipe, task = as_inherited(recipe, ModelInfo.load(bases[0]) if is_whole else ModelInfo())
    splits = load_splits(args.train, args.held_out, task, recipe, checks, bases, args.keep)
    is_open = recipe.prompt is None and all(row.prompt is None for row in [*splits.train, *splits.held_out["dev"]])
    recipe, task = fit_to_training(recipe, task, splits.train)
    scored = splits.held_out.get("test", splits.held_out["dev"])
    default_rival = None if is_whole or args.rival or not can_be_rival(bases[0], recipe, task, scored) else bases[0]
    return RunInputs(args, bases, rivals, splits, task, recipe, checks, is_open, started, default_rival)
