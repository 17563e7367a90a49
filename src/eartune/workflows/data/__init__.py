"""One function for each verb of `eartune data`. Each returns what its `--json` prints."""

from eartune.workflows.data.check import data_check
from eartune.workflows.data.convert import data_convert
from eartune.workflows.data.leaks import data_leaks
from eartune.workflows.data.mix import data_mix
from eartune.workflows.data.perturb import data_perturb
from eartune.workflows.data.prepare import data_prepare
from eartune.workflows.data.prompt import data_prompt
from eartune.workflows.data.shuffle import data_shuffle
from eartune.workflows.data.split import data_split
from eartune.workflows.data.subset import data_subset

__all__ = [
    "data_check",
    "data_convert",
    "data_leaks",
    "data_mix",
    "data_perturb",
    "data_prepare",
    "data_prompt",
    "data_shuffle",
    "data_split",
    "data_subset",
]
