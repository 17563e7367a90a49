"""Adapt a speech LLM to your recordings, and prove whether that helped.

Every verb of the command line is a function of the same name here.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from eartune.core.errors import EartuneError

if TYPE_CHECKING:
    from eartune.workflows.average import average as average
    from eartune.workflows.cache import cache as cache
    from eartune.workflows.compare import compare as compare
    from eartune.workflows.demo import demo as demo
    from eartune.workflows.diagnose import diagnose as diagnose
    from eartune.workflows.distill import distill as distill
    from eartune.workflows.doctor import doctor as doctor
    from eartune.workflows.ensemble import ensemble as ensemble
    from eartune.workflows.eval import eval as eval
    from eartune.workflows.export import export as export
    from eartune.workflows.finetune import finetune as finetune
    from eartune.workflows.inspect import inspect as inspect
    from eartune.workflows.plan import plan as plan
    from eartune.workflows.probe import probe as probe
    from eartune.workflows.prompts import prompts as prompts
    from eartune.workflows.report import report as report
    from eartune.workflows.rover import rover as rover
    from eartune.workflows.score import score as score
    from eartune.workflows.serve import serve as serve
    from eartune.workflows.synth import synth as synth
    from eartune.workflows.transcribe import transcribe as transcribe
    from eartune.workflows.verify import verify as verify

__all__ = ["EartuneError"]


def __getattr__(name: str) -> Any:
    # Verbs load on first use, so that scoring a file never waits for torch. A group's verbs may share its file.
    if not name.startswith("_") and name not in ("data", "conventions"):
        for module in (f"eartune.workflows.{each}" for each in (name, name.partition("_")[0])):
            if find_spec(module):
                return getattr(import_module(module), name)
    raise AttributeError(f"module 'eartune' has no attribute {name!r}")
