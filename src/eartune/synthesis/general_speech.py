"""The built-in general audio: sentences in nine languages, spoken by two voices at many pitches and in many rooms.

The sentences are stored with their phonemes, so speaking them needs no phonemizer, which would be GPL.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from importlib.resources import files
from threading import Lock
from typing import NamedTuple

import numpy as np
import soundfile

from eartune.audio.decode import load_audio
from eartune.audio.perturb import equalize
from eartune.core.cache import Cache, CacheError
from eartune.core.errors import EartuneError
from eartune.core.fingerprint import fingerprint
from eartune.core.parallel import prefetch
from eartune.core.records import SAMPLE_RATE, AudioRef
from eartune.data.blend import seeded
from eartune.data.general_audio import GeneralAudio, Spoken
from eartune.synthesis.piper import PiperModel
from eartune.synthesis.variation import Variation, vary
from eartune.synthesis.voices import DEFAULT_VOICES

TEXTS = files("eartune.synthesis") / "general"
LANGUAGES = ("en", "es", "fr", "de", "it", "pt", "ru", "nl", "pl")

# Raise it when the same line comes to sound different.
_VERSION = 1
# A passage has one voice and one room. One passage in so many is held out.
_LINES_IN_PASSAGE, _HELD_OUT_EVERY = 5, 8
_VARIED = Variation(speed=(0.9, 1.1), pitch=(0.94, 1.16), noise=0.4, reverb=0.2, telephone=0.15)
# The voices slur less with less noise.
_VOICE_NOISE = 0.5
_PCM_SCALE = 1 << 15
_KNOWN_TEXT = "Please put the red book on the table near the window."


class _Line(NamedTuple):
    text: str
    phonemes: str
    language: str
    passage: int


def built_in() -> GeneralAudio:
    """A line is spoken when it is first needed, and is then cached."""
    anchor, held_out = [], []
    for language in LANGUAGES:
        rows = [row.split("\t") for row in (TEXTS / f"{language}.tsv").read_text(encoding="utf-8").splitlines()]
        lines = [_Line(text, sounds, language, at // _LINES_IN_PASSAGE) for at, (text, sounds) in enumerate(rows)]
        held_out += [line for line in lines if line.passage % _HELD_OUT_EVERY == _HELD_OUT_EVERY - 1]
        own = [line for line in lines if line.passage % _HELD_OUT_EVERY < _HELD_OUT_EVERY - 1]
        # The languages take turns, each at the pace that ends them together.
        pace, head_start = 1 / (own[-1].passage + 1), (LANGUAGES.index(language) + 0.5) / len(LANGUAGES)
        anchor += [((line.passage + head_start) * pace, line) for line in own]
    speaker = _Speaker()
    anchor.sort(key=lambda pair: pair[0])
    return GeneralAudio(speaker.speak([line for _, line in anchor]), speaker.speak(held_out), synthetic=True)


def known_clip() -> Spoken:
    """One clear English sentence in a synthetic voice, which needs no download."""
    return Spoken(load_audio(AudioRef(str(TEXTS / "known.opus"))), "en", None, _KNOWN_TEXT)


class _Speaker:
    def __init__(self) -> None:
        self._cache, self._open, self._lock = Cache("general"), cache(_open_voice), Lock()

    def speak(self, lines: Sequence[_Line]) -> Iterator[Spoken]:
        return prefetch(self._clip, lines)

    def _clip(self, line: _Line) -> Spoken:
        file = self._cache.folder / f"{fingerprint(_VERSION, *line)}.flac"
        try:
            samples = soundfile.read(file, dtype="int16")[0]
        except soundfile.SoundFileError:
            samples = self._synthesize(line)
            # Without a cache it is only slower.
            with suppress(CacheError, soundfile.SoundFileError), self._cache.writing(file) as scratch:
                soundfile.write(scratch, samples, SAMPLE_RATE, format="FLAC")
        return Spoken(samples / np.float32(_PCM_SCALE), line.language, str(line.passage), line.text)

    def _synthesize(self, line: _Line) -> np.ndarray:
        room = seeded(_VERSION, LANGUAGES.index(line.language), line.passage)
        with self._lock:
            voice = self._open(DEFAULT_VOICES[room.integers(len(DEFAULT_VOICES))])
        drawn, seed = _VARIED.draw(room), int(fingerprint(line.text)[:15], 16)
        samples = equalize(
            voice.speak_phonemes(line.phonemes, drawn["speed"] / drawn["pitch"], seed, _VOICE_NOISE), room
        )
        return (np.clip(vary(samples, drawn, seeded(seed)), -1, 1) * (_PCM_SCALE - 1)).astype(np.int16)


def _open_voice(name: str) -> PiperModel:
    try:
        return PiperModel(name)
    except EartuneError as error:
        raise EartuneError(
            f"the built-in general audio is made once, by two voices from the Hugging Face Hub, and {name} could not "
            "be had. Run this once with a connection, give audio of your own with --keep, or train with no "
            "protection by --set keep.enabled=false."
        ) from error
