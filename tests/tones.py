"""A toy language of synthetic tones, which even a tiny random model can learn in seconds."""

import numpy as np

from eartune.audio.decode import write_audio
from eartune.core.files import write_json_lines
from eartune.core.records import SAMPLE_RATE

PITCHES = {"one": 250, "two": 900, "three": 2400, "four": 5200}
# Between those, for a model that knows them to learn next.
NEW_PITCHES = {"five": 480, "six": 1450}
# What lets the tiny random models learn it quickly.
QUICK = {"llm.lr": 5e-3, "connector.lr": 3e-3, "train.epochs": 6, "train.evaluations": 2, "dtype": "float32"}


def speak(words, rng, seconds=None):
    """Each word is a band of noise, so that no two takes are the same recording."""
    takes = []
    for word in words:
        count = int((seconds or rng.uniform(0.35, 0.6)) * SAMPLE_RATE)
        pitches, pitch = np.fft.rfftfreq(count, 1 / SAMPLE_RATE), (PITCHES | NEW_PITCHES)[word]
        band = np.fft.irfft(np.fft.rfft(rng.normal(size=count)) * (abs(pitches / pitch - 1) < 0.3), count)
        takes.append(0.1 * band / band.std() + 0.002 * rng.normal(size=count))
    return np.concatenate(takes).astype(np.float32)


def write_set(folder, name, count, seed, relabel=lambda text, rng: text, words=tuple(PITCHES)):
    rng, rows = np.random.default_rng(seed), []
    (folder / "audio").mkdir(parents=True, exist_ok=True)
    for index in range(count):
        word = words[index % len(words)]
        write_audio(folder / f"audio/{name}-{index}.flac", speak([word], rng))
        speaker = f"{name}-{index // len(PITCHES)}"
        rows.append(
            {
                "audio_filepath": f"audio/{name}-{index}.flac",
                "text": relabel(word, rng),
                "speaker": speaker,
                "lang": "en",
            }
        )
    write_json_lines(folder / f"{name}.json", rows)
    return folder / f"{name}.json"


def write_sets(folder, **sizes):
    return {name: write_set(folder, name, size, seed) for seed, (name, size) in enumerate(sizes.items())}
