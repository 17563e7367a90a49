"""What a data set can show, and which way to take with it. Needs no torch."""

from collections.abc import Sequence
from typing import Any

from eartune.core.records import Example
from eartune.recipe.schema import Recipe
from eartune.results.predictions import without_answer
from eartune.results.report import SPLITS, Split
from eartune.results.sampling import choose_resampler
from eartune.results.score import grade
from eartune.results.wording import ENOUGH_REAL_DEV_CLIPS
from eartune.runs.splits import Splits
from eartune.tasks.task import Task

FORMAT_VERSION = 1
_FEW_EXAMPLES = 50
_SAMPLE_ROWS = 2000
# One team's results with one large model. They predict nothing.
_SOURCE_OF_GAINS = {
    "title": "NVIDIA NeMo, “Results: what fine-tuning a SALM checkpoint buys, and what it costs”",
    "url": "https://github.com/NVIDIA-NeMo/Speech/blob/11e26cb0a9b20faa6dcc62e6b3bcc98519c383f0/examples/speechlm2/"
    "finetuning/docs/results.md",
}

_BRANCHES = {
    "labelled": "There is labelled speech to train on. Run finetune with these options.",
    "synthetic": (
        "Most of the training speech is synthetic. Keep real speech in the blend, so that the model does not learn the "
        f"voices' flaws, and choose the checkpoint on at least {ENOUGH_REAL_DEV_CLIPS} real clips."
    ),
    "few examples": (
        f"There are {_FEW_EXAMPLES} training rows or fewer. That can teach a format, and little else. Try `eartune "
        "prompts` first, and use the rows as dev and as examples for `eartune synth`."
    ),
    "test only": (
        "There is nothing to train on. Blend real speech that is near yours, in accent, channel or vocabulary, with "
        f"speech from `eartune synth`. Label {ENOUGH_REAL_DEV_CLIPS} or more real clips as dev, check for leaks with "
        "`eartune data leaks`, and never choose anything on test."
    ),
}


def describe_outlook(task: Task, recipe: Recipe, splits: Splits) -> dict[str, Any]:
    """`splits` may have no training sets."""
    data: dict[str, Any] = dict.fromkeys(("train", *SPLITS))
    data |= {split: splits.summarize([examples], [None]) for split, examples in splits.held_out.items()}
    branch = "test only"
    if splits.train_sets:
        data["train"] = train = splits.summarize(splits.train_sets, splits.weights)
        is_synthetic = train["synthetic_share"] > 0.5
        branch = "few examples" if train["rows"] <= _FEW_EXAMPLES else "synthetic" if is_synthetic else "labelled"
    basis: Split = "test" if "test" in splits.held_out else "dev"
    # Perfect answers show which metric, unit and normalizer these references get.
    sample = splits.held_out[basis][:: len(splits.held_out[basis]) // _SAMPLE_ROWS + 1]
    graded = grade(task, [without_answer(each.row) | {"pred_text": task.target(each)} for each in sample])
    metric = graded.metric.name
    return {
        "format_version": FORMAT_VERSION,
        "measurement": {
            "task": task.name,
            "target_field": task.target_field,
            "metric": metric,
            "higher_is_better": graded.metric.higher_is_better,
            "settings": graded.measurement.settings,
            "basis": basis,
            "prompt": recipe.prompt,
        },
        "data": data,
        "branch": {"name": branch, "advice": _BRANCHES[branch]},
        "smallest_change": {
            split: _smallest_change(task, metric, examples)
            for split, examples in splits.held_out.items()
            if split != "guard"
        },
        "published_gains": {"range": task.published_gain, "source": _SOURCE_OF_GAINS},
    }


def _smallest_change(task: Task, metric: str, examples: Sequence[Example]) -> dict[str, Any]:
    """At three levels, since the model's is not known yet. A change of None means that none can be detected."""
    resampler, _ = choose_resampler([example.row for example in examples])
    quantity, changes = task.smallest_change([task.target(example) for example in examples], metric, resampler.count)
    levels = [{"level": level, "change": change} for level, change in changes.items()]
    return {"unit": resampler.unit, "units": resampler.count, "quantity": quantity, "levels": levels}
