"""The built-in general audio: sentences in nine languages, in synthetic voices that differ from line to line.

It comes with the package, so it needs no download and no synthesizer. `scripts/speak_general_audio.py` makes it.
"""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from eartune.audio.decode import load_audio
from eartune.audio.perturb import equalize
from eartune.core.files import read_json_lines
from eartune.core.fingerprint import fingerprint
from eartune.core.records import SAMPLE_RATE, AudioRef
from eartune.data.blend import seeded
from eartune.data.general_audio import GeneralAudio, Spoken
from eartune.synthesis.variation import Variation, vary

FOLDER = Path(__file__).with_name("general")

_VARIED = Variation(speed=(1, 1), pitch=(0.94, 1.06), noise=0.4, reverb=0.25, telephone=0.15)
# Whisper skips a clip that is much fainter than those that it is joined to.
_LEVEL_DB = (-28, -22)
_KNOWN_TEXT = "Please put the red book on the table near the window."


def built_in() -> GeneralAudio:
    """The held-out part has other sentences than the anchor, and other blends of voices."""
    return GeneralAudio(_read("anchor"), _read("held-out"), synthetic=True, tokens_per_second=10)


def known_clip() -> Spoken:
    """One clear English sentence."""
    return Spoken(load_audio(AudioRef(str(FOLDER / "known.opus"))), "en", _KNOWN_TEXT)


def _read(name: str) -> Iterator[Spoken]:
    """Each clip gets a microphone and a room of its own, the same ones every time."""
    for file, rows in groupby(read_json_lines(FOLDER / f"{name}.json"), lambda row: row["audio_filepath"]):
        whole = load_audio(AudioRef(str(FOLDER / file)))
        for row in rows:
            start, end = np.rint(SAMPLE_RATE * np.cumsum([row["offset"], row["duration"]])).astype(int)
            rng = seeded(int(fingerprint(row["text"])[:15], 16))
            wave = vary(equalize(whole[start:end], rng), _VARIED.draw(rng), rng)
            level = np.float32(10 ** (rng.uniform(*_LEVEL_DB) / 20))
            yield Spoken(np.clip(wave * level / wave.std(), -1, 1), row["lang"], row["text"])
