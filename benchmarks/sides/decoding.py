"""Greedy decoding by eartune and by `generate`, under the same caps."""

from pathlib import Path
from typing import Any

import plain_loop
import torch
from safetensors.torch import load_file, save_file
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from eartune.checkpoint.source import read_config
from eartune.core.records import TRANSCRIBE, Request
from eartune.decoding.backends.builtin import TorchBackend
from eartune.decoding.drafts import START, as_characters
from eartune.decoding.generation import Generation, Limits, split_request
from eartune.models.adapt.parts import adapt
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.encoder_cache import open_cache
from eartune.models.families.composed import Composed
from eartune.models.loading import compose_model, load_model
from eartune.models.speech_lm import SpeechLM
from eartune.runs.run import Run
from eartune.training.checkpoints import Checkpoints
from sides.stopwatch import Figures, Stopwatch
from sides.work import LANGUAGE, Work

CANDIDATES = 4


def by_eartune(work: Work, encoded: bool = False) -> Figures:
    """With `encoded`, the encoder's output is on disk before the clock starts. The connector still runs."""
    model = _load(work.model[0], work)
    encoder = _with_every_clip_encoded(model, work) if encoded else None
    stopwatch = Stopwatch(model.compute.device)
    with stopwatch.running():
        answers = _decode(model, work, encoder)
    # Whisper decodes with its native window, whichever one it trains with.
    return stopwatch.figures(answers=answers, window=model.encoder.window if isinstance(model, Composed) else None)


def by_generate(work: Work) -> Figures:
    (export,), compute = work.model, work.compute
    config, folder = read_config(export / "config.json"), export / "encoder"
    encoder = WhisperEncoder.from_pretrained(folder, dtype=compute.dtype)
    shape = config["connector"], config["frames_per_token"]
    model = plain_loop.PlainModel(encoder, folder, export / "llm", compute, *shape).to(compute.device).eval()
    model.connector.load_state_dict(load_file(export / "connector.safetensors"))
    return time_generate(model, work)


def time_generate(model: Any, work: Work) -> Figures:
    """Clips of like length share a batch, so that few rows wait for a longer answer."""
    stopwatch, caps, answers = Stopwatch(work.compute.device), work.caps, {}
    with stopwatch.running():
        buckets = plain_loop.buckets(work.samples, work.batch_rows)
        loader = plain_loop.batches(model, work.examples, False, work.loader_workers, batch_sampler=buckets)
        for rows, batch in zip(buckets, loader, strict=True):
            answers.update(zip(rows, model.generate(batch, max(caps[row] for row in rows)), strict=True))
    return stopwatch.figures(answers=[answers[row][:cap] for row, cap in enumerate(caps)])


def candidates(work: Work, cached: bool, drafted: bool) -> Figures:
    """A run's checkpoints in order. With `cached`, only the first encodes the clips."""
    *bases, folder = work.model
    run = Run(folder)
    recipe = run.recipe().replace({"device": work.device, "dtype": work.compute.precision} | work.settings)
    model = compose_model(*bases, recipe)
    # The export's encoder holds the `memory` that the run trained with.
    model.encoder = _load(run.model, work).encoder
    adapt(model, recipe)
    encoder = _caching(model, work) if cached else None
    stopwatch, answers = Stopwatch(model.compute.device), []
    for step in checkpoint_steps(run):
        Checkpoints(run, model).load_candidate({step: 1.0})
        with stopwatch.running():
            answers += _decode(model, work, encoder, answers[-len(work.examples) :] if drafted else None)
    return stopwatch.figures(answers=answers)


def checkpoint_steps(run: Run) -> list[int]:
    names = (file.stem.removeprefix("step-") for file in run.checkpoints.iterdir())
    return sorted(int(name) for name in names if name.isdigit())


@torch.no_grad()
def save_embeddings(work: Work, file: Path) -> list[int]:
    """Write what the LLM reads for each row, and return the tokens that it stops at."""
    model = _load(work.model[0], work)
    encoder, embeddings = _with_every_clip_encoded(model, work), {}
    for index, generation in enumerate(_generations(model, work)):
        clips = encoder.encode_clips(generation.request.audio)
        with model.compute.autocast():
            embeddings[str(index)] = model.padded_embeddings([generation.row], clips, "left")[0][0].cpu()
    save_file(embeddings, file)
    return sorted(model.processor.stop_ids)


def _load(folder: Path, work: Work) -> SpeechLM:
    """A composed export refuses any window but its own, so the one to be timed is set afterwards."""
    recipe = work.recipe()
    model = load_model(folder, recipe.replace({"encoder.window": None}))
    if isinstance(model, Composed) and recipe.encoder.window:
        model.encoder.window = recipe.encoder.window
    return model


def _decode(
    model: SpeechLM, work: Work, encoder: AudioEncoder | None, drafts: list[list[int]] | None = None
) -> list[list[int]]:
    generations = _generations(model, work)
    for generation, draft in zip(generations, drafts or (), strict=False):
        generation.draft = START + as_characters(draft)
    list(TorchBackend(model, encoder, work.recipe().speed.decode_rows).run(generations))
    return [generation.tokens for generation in generations]


def _generations(model: SpeechLM, work: Work) -> list[Generation]:
    limits = Limits(work.tokens_per_second, split_seconds=None)
    requests = (Request(example.id, example.audio, TRANSCRIBE, language=LANGUAGE) for example in work.examples)
    return [generation for request in requests for generation in split_request(request, model.processor, limits)]


def _caching(model: SpeechLM, work: Work) -> AudioEncoder:
    return AudioEncoder(model, open_cache(model, work.recipe()))


def _with_every_clip_encoded(model: SpeechLM, work: Work) -> AudioEncoder:
    encoder = _caching(model, work)
    encoder.fill([example.audio[0] for example in work.examples], work.samples)
    return encoder
