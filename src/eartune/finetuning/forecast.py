"""What a run will take. `plan` times a miniature of it, and a run times its own first steps."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import numpy as np

from eartune.core.records import Example
from eartune.decoding.backends.builtin import TorchBackend
from eartune.decoding.search import GreedySearch
from eartune.evaluation.predict import Predictor
from eartune.evaluation.prompt_search import rows_decoded
from eartune.finetuning.context import Context
from eartune.finetuning.distributed.coordinator import Coordinator
from eartune.finetuning.inputs import RunInputs
from eartune.finetuning.keeping import anchor_seconds
from eartune.finetuning.rival import open_rival
from eartune.finetuning.setup import searches_prompts, set_up, weight_bytes
from eartune.finetuning.style import without_style
from eartune.models.adapt.parts import trainable
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.encoder_cache import EncoderCache
from eartune.models.loading import open_bases
from eartune.results.report import Forecast
from eartune.runs.averaging import step_name
from eartune.runs.run import Run
from eartune.runs.selection import BASE_WEIGHTS, averages
from eartune.text.style import fold_case
from eartune.training.distributed.ranks import Ranks
from eartune.training.distributed.shards import as_if_sharded
from eartune.training.examples import TrainSet
from eartune.training.init.alignment import alignment_tokens
from eartune.training.loop import Trainer

_TIMED_STEPS, _TIMED_ROWS = 10, 32
# The checks of the trained model and of its export cost about as much as decoding this many dev rows.
_ROWS_OF_CHECKS = 100
_FRAMES_IN_SECOND = 50
_SHORTEST_WAIT = 30
_TRAINING_STAGES = ("consulting", "encoding", "alignment", "steps")
# Asking the base about a second of audio, against decoding one with its padding left aside.
_CONSULTING_COST = 2.5


def forecast_from_run(context: Context, step: int) -> Forecast:
    """Call it when the candidate at `step` has been decoded."""
    trainer, decoded = context.trainer, context.held_out.seconds
    stepping = max(0.0, trainer.position.seconds - sum(trainer.setup_seconds.values())) * len(trainer.schedule) / step
    baselines = sum(taken for (_, name), taken in decoded.items() if name == "baseline")
    seconds = {**trainer.setup_seconds, "steps": stepping, "baselines": baselines}
    if context.keeper:
        seconds["consulting"] = context.consulting_seconds
    return _forecast(context, seconds, decoded["dev", step_name(step)], _cache_bytes(context, trainer))


def seconds_left(forecast: Forecast, step: int, one_decode: float) -> float | None:
    """After the first candidate, at `step`. None if too few steps were timed, or the run is nearly over anyway."""
    seconds = forecast["seconds"]
    ahead = sum(seconds.get(stage, 0.0) for stage in ("candidates", "kept", "checks", "export", "test", "rival"))
    left = seconds["steps"] * (1 - step / forecast["steps"]) + ahead - one_decode
    return left if step >= _TIMED_STEPS and left >= _SHORTEST_WAIT else None


def forecast_from_miniature(inputs: RunInputs, run: Run, devices: int, sharded: bool) -> Forecast:
    """Loads the model, and decodes a sample of dev before and after a few real steps."""
    context = set_up(run, inputs, Coordinator(Ranks(sharded)), open_bases(inputs.bases, inputs.recipe))
    context.workload["devices"] = devices
    splits, dev = inputs.splits, inputs.splits.held_out["dev"]
    sample = [dev[index] for index in _across(list(map(splits.seconds, dev)), _TIMED_ROWS)]
    with TemporaryDirectory(prefix="eartune-") as scratch:
        # A cache of its own, so that the encoder is really timed.
        cache = EncoderCache("plan", context.recipe.speed.cache_gigabytes * 1e9, Path(scratch))
        frozen = not trainable(context.model.parts()["encoder"])
        predictor = replace(context.sampler, encoder=AudioEncoder(context.model, cache if frozen else None))
        baseline = _timed(lambda: predictor.predict(sample, "Timing the baseline")) / _work(context, sample) / devices
        with as_if_sharded(context.model, sharded):
            trainer, seconds = _train_miniature(context, cache, Run(Path(scratch)), devices)
        tuned = _timed(lambda: _decode_as_tuned(predictor, sample)) / _work(context, sample) / devices
        cache_bytes = _cache_bytes(context, trainer)
    seconds["baselines"] = baseline * sum(_work(context, rows) for rows in splits.held_out.values())
    if (recipe := context.recipe).keep.enabled:
        train_set, anchored = context.trainer.train_set, anchor_seconds(recipe, context.trainer.schedule)
        restyled = float(train_set.seconds[list(without_style(train_set, recipe, inputs.task))].sum())
        seconds["consulting"] = tuned * _CONSULTING_COST * (anchored * devices + restyled)
        seconds["baselines"] += tuned * devices * _stand_in_work(context)
        seconds["steps"] *= 1 + recipe.keep.share * recipe.keep.anchors
    if searches_prompts(context.model, context.inputs):
        searched = rows_decoded(context.recipe.sweep.prompts, min(context.recipe.sweep.rows, len(dev)))
        seconds["prompts"] = tuned * _work(context, dev) * searched / len(dev)
    forecast = _forecast(context, seconds, tuned * _work(context, dev), cache_bytes)
    context.model.release()
    return _with_rival_timed(forecast, context, sample) if inputs.rival else forecast


def _with_rival_timed(forecast: Forecast, context: Context, sample: Sequence[Example]) -> Forecast:
    """Whisper pads each clip to 30 s, so it may cost far more than a model made from its encoder."""
    held_out, started, decoding = context.inputs.splits.held_out, time.perf_counter(), 0.0
    opened = open_rival(context, sample)
    loading = time.perf_counter() - started
    if opened:
        rival, asked = replace(opened[0], builtin=True), opened[1]
        decoding = _timed(lambda: rival.predict(rival.fitting(asked), "Timing the rival"))
        rival.model.release()
    rows = len(held_out.get("test", held_out["dev"]))
    seconds = forecast["seconds"] | {"rival": loading + decoding * rows / len(sample)}
    total = sum(seconds.values())
    return {**forecast, "seconds": seconds, "total_seconds": total, "cost": _cost(context, total)}


def _cost(context: Context, seconds: float) -> float | None:
    price = context.recipe.speed.price_per_hour
    return None if price is None else price * context.workload["devices"] * seconds / 3600


def _forecast(context: Context, seconds: dict[str, float], dev: float, cache_bytes: float) -> Forecast:
    """`dev` is the time to decode dev with a candidate. The other sets are taken to cost the same for their size."""
    model, held_out = context.model, context.inputs.splits.held_out
    each = {split: dev * _work(context, rows) / _work(context, held_out["dev"]) for split, rows in held_out.items()}
    steps = len(context.trainer.evaluation_steps)
    # Their average is a candidate too, and so is the first step back to the base.
    gates, guard = context.recipe.keep.gates, each.get("guard", 0.0)
    candidates = steps + averages(steps, gates) + gates
    # The export is written, and then loaded again.
    seconds = {"start": context.ready_at - context.inputs.started, "export": 2 * model.loading_seconds, **seconds}
    seconds |= {"candidates": candidates * dev + guard, "checks": dev * _ROWS_OF_CHECKS / len(held_out["dev"])}
    if context.recipe.keep.enabled:
        # It is read in one process.
        seconds["kept"] = dev * context.workload["devices"] * _stand_in_work(context) / _work(context, held_out["dev"])
    if "test" in each:
        seconds["test"] = each["test"]
    if context.inputs.rival:
        seconds["rival"] = seconds["export"] + each.get("test", dev)
    check, total = guard + seconds.get("kept", 0.0), sum(seconds.values())
    # Dev is decoded for the step back that passes, and for a shorter unasked one.
    way_back = len(BASE_WEIGHTS) * check + (1 + gates) * dev
    retries = (candidates - 1) * check + way_back * context.can_return_to_base
    # On a CPU, the export is merged in the same memory.
    merging = weight_bytes(model) if model.compute.device.type == "cpu" else 0
    return Forecast(
        **context.workload,
        seconds=seconds,
        train_seconds=context.seconds + sum(seconds.get(stage, 0.0) for stage in _TRAINING_STAGES),
        total_seconds=total,
        guard_retry_seconds=0.0 if context.recipe.keep.specialize else retries,
        memory_gb=(model.compute.peak_bytes() + merging) / 1e9,
        cache_gb=min(cache_bytes / 1e9, context.recipe.speed.cache_gigabytes),
        cost=_cost(context, total),
    )


def _train_miniature(context: Context, cache: EncoderCache, run: Run, devices: int) -> tuple[Trainer, dict[str, float]]:
    """Runs the real trainer for a few steps of one pack each. The times are scaled to the whole set."""
    model, whole, recipe = context.model, context.trainer.train_set, context.recipe
    pack = recipe.speed.tokens_per_pack or recipe.train.tokens_per_step
    costs = whole.costs[:, 0]
    rows = math.ceil(_TIMED_STEPS * (pack - whole.prefix_length) / costs.mean())
    examples = [whole.examples[index] for index in _across(costs.tolist(), rows)]
    small = TrainSet(model, examples, [len(examples)], [None], recipe.augment.speed)
    brief = {"train.epochs": 1, "train.tokens_per_step": pack, "train.save_seconds": 1e9, "connector.head_start": False}
    brief_recipe = recipe.replace(brief | {"connector.align_epochs": min(1, recipe.connector.align_epochs)})
    trainer = Trainer(model, small, AudioEncoder(model, cache, training=True), brief_recipe)
    # It saves nothing.
    trainer.evaluation_steps = []
    taken = _timed(lambda: trainer.train(run, lambda step: {}))
    before = trainer.setup_seconds
    aligned = alignment_tokens(whole, recipe) / max(1, alignment_tokens(small, brief_recipe))
    # An earlier run may have left the clips in the encoder cache.
    uncached = np.mean([not context.trainer.encoder.fetch(example.request.audio[0]).encoded for example in examples])
    return trainer, {
        "encoding": before["encoding"] * float(uncached) * len(whole.examples) / len(examples) / devices,
        "alignment": before["alignment"] * aligned,
        "steps": (taken - sum(before.values())) * context.trainer.schedule.tokens / trainer.schedule.tokens / devices,
    }


def _decode_as_tuned(predictor: Predictor, examples: Sequence[Example]) -> None:
    """With answers as long as the references. Scoring a few labels costs about as much as writing one."""
    decoder, pieces = predictor.local_decoder(), []
    for example in examples:
        own = decoder.split(request := predictor.request(example))
        length = len(decoder.processor.answer_ids(request, fold_case(predictor.task.target(example))))
        pieces += [replace(each, cap=min(each.cap, math.ceil(length / len(own))), stop_ids=frozenset()) for each in own]
    # Drafts would let this model's repetitions decide the time.
    search = GreedySearch(drafts=False)
    list(TorchBackend(predictor.model, predictor.encoder, predictor.recipe.speed.decode_rows, search).run(pieces))


def _work(context: Context, examples: Sequence[Example]) -> float:
    """In seconds of audio, with the padding that the model decodes with."""
    return (
        sum(map(context.inputs.splits.seconds, examples))
        + len(examples) * context.model.extra_positions / _FRAMES_IN_SECOND
    )


def _stand_in_work(context: Context) -> float:
    assert context.keeper
    seconds, windows = context.keeper.stand_in.size(context.model.processor.window_seconds)
    return seconds + windows * context.model.extra_positions / _FRAMES_IN_SECOND


def _cache_bytes(context: Context, trainer: Trainer) -> float:
    """For the whole training set, from a few of the rows that `trainer` has cached."""
    examples = trainer.train_set.examples
    fetched = [
        trainer.encoder.fetch(examples[index].request.audio[0])
        for index in _across(trainer.train_set.seconds.tolist(), 8)
    ]
    return len(context.trainer.train_set.examples) * fmean(
        each.tensor.nbytes if each.encoded else 0 for each in fetched
    )


def _across(lengths: Sequence[float], count: int) -> list[int]:
    """Positions of a sample with the same spread of lengths as the whole, so that its rows cost the same."""
    order, count = np.argsort(lengths, kind="stable"), min(count, len(lengths))
    return order[((np.arange(count) + 0.5) * len(order) / count).astype(int)].tolist()


def _timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
