"""Gathers a run's results into its report, its page and its model card."""

import time
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from eartune.core.stored import FORMAT_VERSIONS
from eartune.exporters.model_card import write_model_card
from eartune.exporters.transformers import TransformersExporter
from eartune.finetuning.context import Context
from eartune.reporting.page import write_html
from eartune.results.report import Diagnosis, ModelSummary, Report, Results, Rival, RunSettings, Timing
from eartune.results.types import Comparison
from eartune.results.vocabulary import describe_vocabulary
from eartune.runs.selection import Candidate, curves_of
from eartune.runs.verdict import with_verdict


def write_report(
    context: Context,
    chosen: Candidate,
    tried: Sequence[Candidate],
    diagnosis: Diagnosis,
    refusal: str | None,
    test: Comparison | None,
    rival: Rival | None,
) -> Report:
    """`refusal` says why no model was exported, if none was. Returns the report as it reads from its file."""
    run, inputs, model, recipe = context.run, context.inputs, context.model, context.recipe
    data, rows = inputs.splits.describe(), context.held_out.rows
    decoded = {"dev": (rows["dev", "baseline"], rows["dev", chosen.name])}
    if test:
        decoded["test"] = rows["test", "baseline"], rows["test", "tuned"]
    results = Results(
        format_version=FORMAT_VERSIONS["report"],
        eartune=version("eartune"),
        fingerprint=run.record()["fingerprint"],
        task=inputs.task.name,
        task_traits={"transcribes": inputs.task.transcribes, "running_text": inputs.task.running_text},
        model=ModelSummary(
            family=model.family,
            baseline_untrained=model.untrained,
            parts=context.workload["parts"],
            base=" + ".join(inputs.args.names),
        ),
        dev=chosen.dev,
        test=test,
        guard=chosen.guard,
        kept=chosen.kept,
        rival=rival,
        probe=context.probe,
        checks=inputs.checks,
        diagnosis=diagnosis,
        curves=curves_of(context.trainer.position.losses, chosen, tried),
        vocabulary=describe_vocabulary(run.folder, inputs.task, inputs.splits.train, decoded),
        data=data,
        settings=RunSettings(
            prompt=model.info.prompt if model.processor.follows_prompts else None,
            language=model.info.language,
            stand_in_languages=model.processor.stand_ins,
            normalizer=inputs.task.normalizer,
            decoder=_decoder_settings(context),
            recipe=recipe.nested(),
        ),
        timing=_timing(context),
        prompts=context.sweep,
        plan=context.forecast,
    )
    report = with_verdict(results, refusal)
    write_html(run, report)
    if not refusal:
        write_model_card(report, run.bases(), run.model, TransformersExporter())
    run.finish(report)
    return run.report()


def _decoder_settings(context: Context) -> dict[str, Any]:
    """After a restart, vLLM may have had nothing left to decode."""
    settings, vllm = context.predictor.decoder.settings, context.run.record()["inputs"].get("vLLM")
    return vllm if vllm and settings["engine"] != "vllm" else settings


def _timing(context: Context) -> Timing:
    compute, devices, price = context.model.compute, context.coordinator.ranks.size, context.recipe.speed.price_per_hour
    training = context.seconds + context.consulting_seconds + context.trainer.position.seconds
    decoding = sum(context.held_out.seconds.values())
    # After a restart, the training that came before it counts too.
    total = max(time.perf_counter() - context.inputs.started, training + decoding)
    return Timing(
        train_seconds=training,
        train_audio_seconds=context.trainer.schedule.audio_seconds,
        decode_seconds=decoding,
        device=compute.name,
        devices=devices,
        peak_memory_gb=compute.peak_bytes() / 1e9,
        total_seconds=total,
        cost=None if price is None else price * devices * total / 3600,
    )
