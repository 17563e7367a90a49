"""The `eartune` command: gathers the verbs and turns errors into exit statuses."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Callable, Iterable
from typing import Any

import typer

from eartune.cli import conventions, data
from eartune.cli.ensemble import average, distill, ensemble
from eartune.cli.export import export, verify
from eartune.cli.finetune import demo, diagnose, finetune, plan, report
from eartune.cli.inspect import cache, doctor, inspect
from eartune.cli.probe import probe
from eartune.cli.prompts import prompts
from eartune.cli.score import compare, eval, rover, score
from eartune.cli.serve import serve
from eartune.cli.synth import synth
from eartune.cli.transcribe import transcribe
from eartune.core.errors import EartuneError, UsageError, explain
from eartune.core.progress import logger

_VERBS = (
    *(demo, finetune, eval, report, score, compare, rover, plan, prompts, diagnose, probe, average, ensemble, distill),
    *(synth, transcribe, serve, export, verify, inspect, doctor, cache),
)


def build_app() -> typer.Typer:
    purpose = "Adapt a speech LLM to your recordings, and prove whether that helped."
    app = _group(_VERBS, help=purpose, add_completion=False, pretty_exceptions_enable=False)
    writing = "Find how transcripts are written, and teach a model to write as asked."
    app.add_typer(_group(conventions.VERBS, help=writing), name="conventions")
    app.add_typer(_group(data.VERBS, help="Check, convert and reshape data sets."), name="data")
    return app


def _group(verbs: Iterable[Callable[..., None]], **options: Any) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, **options)
    for verb in verbs:
        app.command()(verb)
    return app


def main() -> None:
    signal.signal(signal.SIGTERM, _stop)
    # A shell has its background jobs ignore Ctrl-C.
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, _stop)
    # Otherwise a second goes on collecting among the objects of torch's modules, as they load and at exit.
    gc.set_threshold(20_000)
    atexit.register(_skip_last_collection)
    try:
        build_app()(prog_name="eartune")
    except KeyboardInterrupt:
        sys.exit(130)
    except (EartuneError, OSError) as error:
        logger().error(f"Error: {explain(error) if isinstance(error, OSError) else error}")
        sys.exit(2 if isinstance(error, UsageError) else 1)


def _skip_last_collection() -> None:
    gc.freeze()
    # Triton would list every object that is left, as a leak.
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def _stop(number: int, frame: object) -> None:
    """A scheduler's SIGTERM unwinds like Ctrl-C, so that scratch files go and locks are released.

    Launchers repeat it, which must not break into that. A second Ctrl-C ends the process at once.
    """
    signal.signal(signal.SIGTERM, lambda number, frame: None)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    raise KeyboardInterrupt
