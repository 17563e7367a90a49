"""Why a finished run is no better than it is, and what can change that."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from eartune.audio.decode import count_samples
from eartune.checkpoint.info import ModelInfo
from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import StrPath, listed
from eartune.core.records import Example
from eartune.data.blend import parse_weighted
from eartune.data.leaks import find_audio_leaks
from eartune.data.read import read_examples
from eartune.recipe.asking import as_trained
from eartune.recipe.load import load_recipe
from eartune.recipe.schema import Recipe
from eartune.results.report import Diagnosis
from eartune.runs.averaging import step_name
from eartune.runs.moved import relocated
from eartune.runs.run import Run
from eartune.runs.splits import Splits, in_sample_order, load_each, load_labelled
from eartune.tasks.task import Task


def diagnose(
    run: StrPath,
    *,
    train: StrPath | Sequence[StrPath] | None = None,
    dev: StrPath | None = None,
    rows: int = 200,
    settings: Mapping[str, Any] | None = None,
) -> Diagnosis:
    """Decode `rows` training rows, set them against dev, and name what is wrong. The run folder is only read.

    `train` and `dev` are for a run that does not record its training rows, or whose audio has moved.
    """
    if rows < 1:
        raise UsageError("--rows must be at least 1.")
    finished, step = Run.finished(run), None
    # The run may have come from another machine, whose device and precision do not suit this one.
    here = {"device": "auto", "dtype": "auto"} | load_recipe(None, settings).flat(only_given=True)
    recipe, task = as_trained(Recipe.from_flat(finished.recipe().flat() | here), ModelInfo())
    if not finished.report()["verdict"]["exported"] and not (step := next(iter(finished.kept_steps()), None)):
        raise EartuneError("this run exported no model, and its checkpoints are gone, so nothing can be decoded.", run)
    stored_dev = finished.predictions_file("dev", step_name(step) if step else "tuned")
    held_out = load_labelled(dev, recipe, task).examples if dev else _recorded(finished, stored_dev, "--dev")
    sample = (
        _draw(listed(train), held_out, rows, recipe, task)
        if train
        else _recorded(finished, finished.train_sample, "--train")[:rows]
    )
    samples = {clip: count_samples(clip) for example in [*sample, *held_out] for clip in example.audio}

    from eartune.finetuning.diagnose import diagnose_run

    return diagnose_run(finished, recipe, task, Splits([sample], [None], {"dev": held_out}, samples), step, bool(dev))


def _recorded(run: Run, file: Path, option: str) -> list[Example]:
    if not file.is_file():
        raise EartuneError(f"this run does not record those rows. Give {option}, as finetune had it.", file)
    examples = [relocated(run, each) for each in read_examples(file)]
    if lost := next((clip for each in examples for clip in each.audio if not Path(clip.path).is_file()), None):
        raise EartuneError(f"the run's audio has moved ({lost.path} is gone). Give {option} where it is now.", file)
    return examples


def _draw(sources: Sequence[StrPath], dev: list[Example], rows: int, recipe: Recipe, task: Task) -> list[Example]:
    """The run took dev's audio out of training, and may have split dev off these very files."""
    sets = load_each([parse_weighted(str(source))[0] for source in sources], recipe, task)
    pool = [example for each in sets for example in each.examples]
    drawn = in_sample_order(pool, task)[: 2 * rows]
    in_dev = {leak.train_index for leak in find_audio_leaks(drawn, {"dev": dev})["dev"]}
    if not (kept := [example for index, example in enumerate(drawn) if index not in in_dev]):
        raise EartuneError("this audio is the run's dev, not what it trained on. Check --train.", sources[0])
    return kept[:rows]
