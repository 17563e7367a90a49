"""One sentence, spoken once. A clip follows wholly from its `Utterance`, so one on disk is never made again."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from eartune.audio.decode import count_samples, write_audio
from eartune.core.records import SAMPLE_RATE, AudioRef
from eartune.data.blend import seeded
from eartune.data.formats.lines import Row
from eartune.synthesis.inputs import Sentence
from eartune.synthesis.variation import Variation, vary
from eartune.synthesis.voice import Voice, is_silent

# Whisper's window.
LONGEST_SECONDS = 30
SILENT = "silent"

_QUEUED_AT_ONCE = 1000


class Utterance(NamedTuple):
    """`name` is the clip's path under audio/, without a suffix."""

    name: str
    sentence: Sentence
    language: str
    voice: Voice
    variation: Variation
    seed: int


def synthesize(utterances: Sequence[Utterance], folder: Path, workers: int | None = None) -> Iterator[Row]:
    """Yield each one's manifest row, in order. One that gave no usable clip says why under "rejected"."""
    # Not `prefetch`, which has one thread a core at most: requests to a server need no core.
    with ThreadPoolExecutor(workers or os.cpu_count()) as pool:
        for start in range(0, len(utterances), _QUEUED_AT_ONCE):
            yield from pool.map(partial(_write_clip, folder), utterances[start : start + _QUEUED_AT_ONCE])


def _write_clip(folder: Path, utterance: Utterance) -> Row:
    name, sentence, language, voice, variation, seed = utterance
    clip = f"audio/{name}.flac"
    rng = seeded(seed)
    drawn = variation.draw(rng)
    row = {
        "id": Path(name).name,
        "text": sentence.text,
        "spoken": sentence.spoken,
        "lang": language,
        **sentence.fields,
        "speaker": f"{voice.name}#{seed % voice.speakers}" if voice.speakers > 1 else voice.name,
        "synthetic": True,
        "voice": voice.name,
        "voice_licence": voice.licence,
        "variation": drawn,
    }
    if not (folder / clip).is_file():
        # Raising the pitch also hurries the clip, which the voice makes up for.
        samples = voice.speak(sentence.spoken, drawn["speed"] / drawn["pitch"], seed)
        if is_silent(samples):
            return row | {"rejected": SILENT}
        if len(samples := vary(samples, drawn, rng)) > LONGEST_SECONDS * SAMPLE_RATE:
            return row | {"rejected": f"over {LONGEST_SECONDS} s"}
        write_audio(folder / clip, samples)
    return {"audio_filepath": clip, "duration": count_samples(AudioRef(str(folder / clip))) / SAMPLE_RATE, **row}
