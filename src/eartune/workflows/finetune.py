"""The main job: from labelled recordings to a better model and the proof."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from eartune.core.errors import UsageError
from eartune.core.files import StrPath
from eartune.core.progress import each_warning_once
from eartune.finetuning.distributed.launch import launch
from eartune.finetuning.inputs import RunInputs, parse_args, read_inputs
from eartune.recipe.load import TrainingOptions
from eartune.results.report import Report
from eartune.runs.run import Run

if TYPE_CHECKING:
    from eartune.training.distributed.ranks import Ranks


def finetune(
    *,
    train: StrPath | Sequence[StrPath],
    out: StrPath,
    model: StrPath | None = None,
    encoder: StrPath | None = None,
    llm: StrPath | None = None,
    dev: StrPath | None = None,
    test: StrPath | None = None,
    guard: StrPath | None = None,
    keep: StrPath | Sequence[StrPath] | None = None,
    rival: StrPath | None = None,
    devices: int | None = None,
    parallel: str = "ddp",
    prepared: Path | None = None,
    **options: Unpack[TrainingOptions],
) -> Report:
    """Train, prove and export into the folder `out`, and return the report. The same call again resumes.

    If no checkpoint deserves to be exported, the report's `verdict.exported` is false and there is no model.
    `keep` is general audio, with or without labels, on which the model must stay like its base. `specialize=True`
    gives that up.
    `rival="none"` leaves out the default rival, which is a composed model's own Whisper.
    Under torchrun, every process makes the same call and gets the report.
    `prepared` is a folder inside `out` that the caller has filled, and that does not count as somebody else's.
    """
    models = {"model": model, "encoder": encoder, "llm": llm, "rival": rival}
    args, run = (
        parse_args({**models, "train": train, "dev": dev, "test": test, "guard": guard, "keep": keep, **options}),
        Run(Path(out)),
    )
    if not args.train:
        raise UsageError("give at least one --train.")
    with launch(devices, parallel, args.recipe.speed.device) as ranks:
        if ranks and not ranks.is_main:
            from eartune.finetuning.distributed.worker import work

            return work(ranks)
        with run.hold(prepared), each_warning_once():
            inputs = read_inputs(args, run.settings_for(args.recipe))
            run.require_inputs(fingerprints := inputs.fingerprints())
            report = run.finished_report() or _run_stages(run, inputs, fingerprints, ranks)
        if ranks:
            ranks.broadcast(("finish", (report,)))
        return report


def _run_stages(run: Run, inputs: RunInputs, fingerprints: dict[str, Any], ranks: "Ranks | None") -> Report:
    # Imported late, so that mistakes in the options and the data are reported without waiting for torch.
    from eartune.finetuning import stages
    from eartune.finetuning.report import write_report
    from eartune.finetuning.rival import score_rival

    context = stages.begin(run, inputs, fingerprints, ranks)
    with stages.stops_explained():
        base_losses, base_on_silence = stages.measure_baseline(context)
        stages.consult_base(context)
        stages.train(context)
        chosen, tried, _ = selection = stages.select(context)
        losses, refusal = stages.check_tuned(context, selection)
        diagnosis = stages.diagnose(context, chosen, base_on_silence, losses)
        test = None
        if not refusal:
            exported = stages.export(context, chosen, base_losses, losses)
            test = stages.decode_test(context, exported)
        rival = score_rival(context, "test", "tuned") if test else score_rival(context, "dev", chosen.name)
    return write_report(context, chosen, tried, diagnosis, refusal, test, rival)
