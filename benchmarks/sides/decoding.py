"""Greedy decoding by eartune and by `generate`, under the same caps."""

from pathlib import Path
from typing import Any

import plain_loop
import torch
from eartune.tasks.requests import make_request
from safetensors.torch import load_file, save_file
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from eartune.checkpoint.source import read_config
from eartune.core.records import TRANSCRIBE
from eartune.decoding.backends.builtin import BuiltinEngine
from eartune.decoding.drafts import START, as_characters
from eartune.decoding.generation import Job, Limits
from eartune.models.adapt.parts import adapt
from eartune.models.audio_encoder import AudioEncoder
from eartune.models.encoder_cache import EncoderCache, encoder_fingerprint
from eartune.models.loading import compose_model, load_model
from eartune.models.speech_lm import SpeechLM
from eartune.recipe.load import load_recipe
from eartune.training.checkpoints import Checkpoints
from sides.stopwatch import Figures, Stopwatch
from sides.work import LANGUAGE, Work

CANDIDATES = 4


def by_eartune(work: Work, encoded: bool = False) -> Figures:
    """With `encoded`, the encoder's output is on disk before the clock starts. The connector still runs."""
    model = load_model(work.model[0], work.recipe())
    audio_encoder, stopwatch = (
        _with_every_clip_encoded(model, work) if encoded else None,
        Stopwatch(model.compute.device),
    )
    with stopwatch.running():
        answers = _decode(model, work, audio_encoder)
    return stopwatch.figures(answers=answers)


def by_generate(work: Work) -> Figures:
    (export,), compute = work.model, work.compute
    config, folder = read_config(export / "config.json"), export / "encoder"
    encoder = WhisperEncoder.from_pretrained(folder, dtype=compute.dtype)
    shape = config["connector"], config["frames_per_token"]
    model = plain_loop.PlainModel(encoder, folder, export / "llm", compute, *shape).to(compute.device).eval()
    model.connector.load_state_dict(load_file(export / "connector.safetensors"))
    return time_generate(model, work)


def time_generate(model: Any, work: Work) -> Figures:
    stopwatch, caps, answers = Stopwatch(work.compute.device), work.caps, []
    with stopwatch.running():
        for batch in plain_loop.batches(model, work.examples, training=False, workers=work.loader_workers):
            answers += model.generate(batch, max(caps[len(answers) :][: plain_loop.DECODING_ROWS]))
    return stopwatch.figures(answers=[answer[:cap] for answer, cap in zip(answers, caps, strict=True)])


def candidates(work: Work, cached: bool, drafted: bool) -> Figures:
    """A run's checkpoints in order. With `cached`, only the first encodes the clips."""
    encoder, llm, run = work.model
    recipe = load_recipe(run / "recipe.yaml", {"device": work.device, "dtype": work.compute.precision}, work.settings)
    model = compose_model(encoder, llm, recipe)
    # The export's encoder holds the `memory` that the run trained with.
    model.encoder = load_model(run / "model", work.recipe()).encoder
    adapt(model, recipe)
    audio_encoder, checkpoints = _caching(model, work) if cached else None, Checkpoints(run / "checkpoints", model)
    stopwatch, answers = Stopwatch(model.compute.device), []
    for step in checkpoint_steps(run):
        checkpoints.load_candidate({step: 1.0})
        with stopwatch.running():
            answers += _decode(model, work, audio_encoder, answers[-len(work.examples) :] if drafted else None)
    return stopwatch.figures(answers=answers)


def checkpoint_steps(run: Path) -> list[int]:
    return sorted(int(file.stem.removeprefix("step-")) for file in run.glob("checkpoints/step-*.safetensors"))


@torch.no_grad()
def save_embeddings(work: Work, file: Path) -> list[int]:
    """Write what the LLM reads for each row, and return the tokens that it stops at."""
    model = load_model(work.model[0], work.recipe())
    audio_encoder, embeddings = _with_every_clip_encoded(model, work), {}
    for index, job in enumerate(_jobs(_engine(model, work, audio_encoder), work)):
        clips = audio_encoder.encode([audio_encoder.fetch(clip) for clip in job.audio])
        with model.compute.autocast():
            embeddings[str(index)] = model.padded_embeddings([job.row], clips, "left")[0][0].cpu()
    save_file(embeddings, file)
    return sorted(model.processor.stop_ids)


def _decode(
    model: SpeechLM, work: Work, audio_encoder: AudioEncoder | None, drafts: list[list[int]] | None = None
) -> list[list[int]]:
    engine = _engine(model, work, audio_encoder)
    jobs = _jobs(engine, work)
    for job, draft in zip(jobs, drafts or (), strict=False):
        job.draft = START + as_characters(draft)
    list(engine.run(jobs))
    return [job.tokens for job in jobs]


def _engine(model: SpeechLM, work: Work, audio_encoder: AudioEncoder | None) -> BuiltinEngine:
    return BuiltinEngine(model, Limits(work.tokens_per_second, None), work.recipe().decode.rows, audio_encoder)


def _jobs(engine: BuiltinEngine, work: Work) -> list[Job]:
    return [job for example in work.examples for job in engine.jobs_for(make_request(example, TRANSCRIBE, LANGUAGE))]


def _caching(model: SpeechLM, work: Work) -> AudioEncoder:
    return AudioEncoder(model, EncoderCache(encoder_fingerprint(model), work.recipe().cache.gigabytes * 1e9))


def _with_every_clip_encoded(model: SpeechLM, work: Work) -> AudioEncoder:
    audio_encoder = _caching(model, work)
    audio_encoder.fill([example.audio[0] for example in work.examples], work.samples)
    return audio_encoder
