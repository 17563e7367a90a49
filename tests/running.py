"""Short ways to run a loaded model through the product's own training and decoding code."""

import numpy as np
import soundfile
import torch

from eartune.core.records import SAMPLE_RATE, TRANSCRIBE, AudioRef, Request
from eartune.decoding.backends.builtin import TorchBackend
from eartune.decoding.decoder import Decoder
from eartune.decoding.generation import Limits
from eartune.models.audio_encoder import AudioEncoder, EncoderInput
from eartune.models.loading import load_model
from eartune.recipe.schema import Recipe
from eartune.training.backward import supervised_states
from eartune.training.batches import make_batch

RECIPE = Recipe(dtype="float32")
LIMITS = Limits(tokens_per_second=8, split_seconds=None)


def recipe_with(settings):
    return RECIPE.replace(settings)


def load(folder):
    return load_model(folder, RECIPE)


def decoder_for(model, limits=LIMITS, **options):
    return Decoder(TorchBackend(model, **options), model.processor, limits)


def record_pieces(monkeypatch):
    pieces, split = [], Decoder.split

    def recording(self, request):
        pieces.extend(own := split(self, request))
        return own

    monkeypatch.setattr(Decoder, "split", recording)
    return pieces


def requests_of(examples):
    return [Request(example.id, example.audio, TRANSCRIBE) for example in examples]


def tone(samples, seed=0):
    """A seeded warble in faint noise, on the 16-bit grid so that a wav file holds it exactly."""
    rng, time = np.random.default_rng(seed), np.arange(samples) / SAMPLE_RATE
    wave = 0.3 * np.sin(2 * np.pi * (300 + 900 * seed) * time + 20 * np.sin(9 * time)) + rng.normal(0, 0.01, samples)
    return (np.round(wave * 32768) / 32768).astype(np.float32)


def request_for(wave, file):
    soundfile.write(file, wave, SAMPLE_RATE, subtype="FLOAT")
    return Request(file.stem, (AudioRef(str(file)),), TRANSCRIBE, language="en")


def row_for(model, wave, target=None, prompt=TRANSCRIBE, language="en"):
    return model.processor.row(Request("row", (), prompt, language=language), [len(wave)], target)


def answer_logits(model, waves, texts):
    """For each row of one training batch, the logits that its loss is taken from."""
    rows = [row_for(model, wave, text) for wave, text in zip(waves, texts, strict=True)]
    batch = make_batch(model, rows, [EncoderInput(torch.from_numpy(wave)) for wave in waves])
    states, head = supervised_states(model, batch, AudioEncoder(model).encode(batch.fetched))
    with model.compute.autocast():
        return head(states).cpu().split([len(row.target) for row in rows])


def transcripts(model, requests):
    answers = {answer.id: answer for answer in decoder_for(model).generate(requests)}
    return [(answers[request.id].text, answers[request.id].finish_reason) for request in requests]


def distance(found, expected):
    return float((found - expected).detach().norm() / expected.detach().norm())
