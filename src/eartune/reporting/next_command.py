"""The command that a run's summary ends with."""

import shlex
from contextlib import suppress
from pathlib import Path

from eartune.core.errors import EartuneError
from eartune.data.read import read_examples
from eartune.results import wording
from eartune.results.remedies import ways_past_the_gate
from eartune.results.report import Report
from eartune.runs.moved import relocated
from eartune.runs.run import Run


def next_command(report: Report, run: Run) -> str:
    """Find out why a model did not get better, or else try it. A run does not record its own command."""
    if report["verdict"]["refusal"] == wording.NOTHING_KEPT:
        options = wording.in_a_list([way.option for way in ways_past_the_gate(report)], "or")
        return f"repeat the command with a new --out, and with {options}"
    folder = _argument(run.folder)
    if report["verdict"]["tone"] == "bad" or report["verdict"]["result"] != "better":
        words = ["diagnose", folder]
    elif row := _row_to_try(run, report["task_traits"]["running_text"]):
        words = ["transcribe", "--model", folder, *row]
    else:
        words = ["transcribe", "--help"]
    return shlex.join(["eartune", *words])


def _row_to_try(run: Run, any_length: bool) -> list[str] | None:
    """A dev row as arguments. `transcribe` takes one whole file, which may be far longer than a row cut from it."""
    with suppress(EartuneError):
        for example in read_examples(run.predictions_file("dev", "tuned")):
            (clip, *others), prompt = relocated(run, example).audio, example.prompt or ""
            fits = not others and (any_length or "offset" not in example.row)
            if fits and prompt.isprintable() and Path(clip.path).is_file():
                return [*(["--prompt", prompt] if prompt else []), _argument(Path(clip.path))]
    return None


def _argument(path: Path) -> str:
    """One that starts with a dash would be read as an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)
