"""`finetune`, and the verbs that plan, demonstrate and explain its run: `plan`, `demo`, `report` and `diagnose`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import eartune
from eartune.cli.command import ASKING, READING, Output, RunFolder, arguments, command
from eartune.finetuning.distributed.launch import is_worker
from eartune.reporting.advice import describe_diagnosis, describe_plan
from eartune.reporting.summary import describe_run
from eartune.results.report import Report


@command(*READING, *ASKING, "epochs", "seed", "engine")
def finetune(
    train: Annotated[list[str], typer.Option(metavar="DATA[:WEIGHT]", help="Repeat it to blend several sets.")],
    out: RunFolder,
    model: Annotated[str | None, typer.Option(help="A speech model to adapt: a folder or a Hub name.")] = None,
    encoder: Annotated[str | None, typer.Option(help="Or a Whisper model, whose encoder is joined to --llm.")] = None,
    llm: Annotated[str | None, typer.Option(help="A causal language model, for --encoder.")] = None,
    dev: Annotated[str | None, typer.Option(help="Chooses the checkpoint. Default: split off train.")] = None,
    test: Annotated[str | None, typer.Option(help="Decoded once, for the verdict.")] = None,
    guard: Annotated[str | None, typer.Option(help="General speech that must not get worse.")] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="AUDIO", help="General audio to stay like the base on. Repeatable. Default: built in."),
    ] = None,
    specialize: Annotated[bool, typer.Option("--specialize", help="Gain all that can be, whatever is lost.")] = False,
    rival: Annotated[str | None, typer.Option(help="A model to beat, or none. Default: --encoder's Whisper.")] = None,
    phrasings: Annotated[
        list[str] | None,
        typer.Option("--phrasing", help='Another wording of the prompt to train on, or "" for none. Repeatable.'),
    ] = None,
    recipe: Annotated[Path | None, typer.Option(help="A YAML file of settings.")] = None,
    devices: Annotated[int | None, typer.Option(min=1, help="Train and decode on this many GPUs of this host.")] = None,
    parallel: Annotated[str, typer.Option(help="ddp copies the model to each device; fsdp divides its LLM.")] = "ddp",
    **options: Any,
) -> Output | None:
    """Train on labelled recordings, and prove whether the model got better."""
    report = eartune.finetune(**arguments(locals()))
    return None if is_worker() else run_output(report, out)


@command(like=finetune, describe=describe_plan)
def plan(
    train: Annotated[list[str] | None, typer.Option(metavar="DATA[:WEIGHT]", help="As for finetune.")] = None,
    out: Annotated[Path | None, typer.Option(help="Where the run would go. Nothing is written there.")] = None,
    price: Annotated[float | None, typer.Option(min=0, help="Of one device for an hour, to get the cost.")] = None,
) -> None:
    """Before training: what is measured, what the data can show, and the time, memory, disk and cost."""


@command()
def demo(out: RunFolder = Path("runs/demo")) -> Output:
    """Fine-tune on synthetic speech. Needs no data, and takes a few minutes."""
    return run_output(eartune.demo(out), out)


@command()
def report(run: Path) -> Output:
    """Print a finished run's summary, and write its report.html again."""
    return run_output(eartune.report(run), run, said=False)._replace(failed=False)


def run_output(report: Report, folder: Path, said: bool = True) -> Output:
    """`said` means that the checks' warnings were printed as they were found."""
    from eartune.reporting.next_command import next_command
    from eartune.runs.run import Run

    run, exported = Run(folder), report["verdict"]["exported"]
    model = f"\nModel:  {run.model}" if exported else ""
    text = f"{describe_run(report, said)}\n\nReport: {run.page}{model}\nNext:   {next_command(report, run)}"
    return Output(report, text, failed=not exported)


@command("settings", describe=describe_diagnosis)
def diagnose(
    run: Path,
    train: Annotated[list[str] | None, typer.Option(help="If the run does not record it, or it has moved.")] = None,
    dev: Annotated[str | None, typer.Option(help="If its audio has moved.")] = None,
    rows: Annotated[int, typer.Option(min=1, help="How many training rows to decode.")] = 200,
) -> None:
    """Name what limits a finished run, with what can help and what cannot."""
