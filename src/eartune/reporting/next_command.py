"""The command that a run's summary ends with."""

import shlex
from contextlib import suppress
from pathlib import Path

from eartune.core.errors import EartuneError
from eartune.data.read import read_examples
from eartune.results.report import Report
from eartune.runs.run import Run


def next_command(report: Report, run: Run) -> str:
    """Find out why a model did not get better, or else try it."""
    folder = _argument(run.folder)
    if report["verdict"]["tone"] == "bad" or report["verdict"]["result"] != "better":
        words = ["diagnose", folder]
    elif clip := _clip_to_try(run):
        words = ["transcribe", "--model", folder, _argument(clip)]
    else:
        words = ["serve", "--model", folder]
    return shlex.join(["eartune", *words])


def _clip_to_try(run: Run) -> Path | None:
    """A dev row that is a whole file with no question of its own, which is all that `transcribe` takes."""
    with suppress(EartuneError):
        for example in read_examples(run.predictions_file("dev", "tuned")):
            clip, *others = example.audio
            if not (others or example.prompt or "offset" in example.row) and Path(clip.path).is_file():
                return Path(clip.path)
    return None


def _argument(path: Path) -> str:
    """One that starts with a dash would be read as an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)
