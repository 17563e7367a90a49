"""The demo's speech: Piper voices speak short commands with invented product names."""

import itertools
import random
from pathlib import Path
from typing import NamedTuple

from eartune.core.errors import EartuneError
from eartune.core.files import atomic, write_json, write_json_lines
from eartune.core.outputs import WorkFolder
from eartune.synthesis.takes import Take, record_all
from eartune.synthesis.variation import CLEAN, Variation
from eartune.synthesis.voices import open_voices

ROWS = {"train": 200, "dev": 30, "test": 40}
TRAINING_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium")
HELD_OUT_VOICE = "en_GB-cori-high"

# No recogniser can spell these invented names until it is taught them.
_PRODUCTS = ("Zorvex", "Quilby", "Nimbrel", "Tavrio", "Plexum", "Okiva", "Drumlit", "Fenzio")
_ACTIONS = ("Start", "Stop", "Open", "Close", "Check", "Update", "Restart", "Unlock", "Connect", "Find")
_ENDINGS = ("", " now", " again", " today")
# Two voices are few, so each training clip gets a pitch of its own.
_VARIED = Variation(speed=(0.95, 1.25), noise=0, reverb=0, telephone=0)
_MARKER = "demo.json"


class Line(NamedTuple):
    split: str
    text: str
    voice: str
    variation: Variation = CLEAN


def script(rows: dict[str, int]) -> list[Line]:
    """Who says what. No sentence is said twice, so the test shares neither a voice nor a sentence with training."""
    texts = [f"{action} {name}{end}." for action, name, end in itertools.product(_ACTIONS, _PRODUCTS, _ENDINGS)]
    random.Random(0).shuffle(texts)
    splits = [split for split, count in rows.items() for _ in range(count)]
    return [
        Line(split, text, HELD_OUT_VOICE) if split == "test" else Line(split, text, voice, _VARIED)
        for split, text, voice in zip(splits, texts, itertools.cycle(TRAINING_VOICES), strict=False)
    ]


def prepare_speech(out: Path, lines: list[Line]) -> Path:
    """Speak the lines only once: another machine's samples differ in their last bits, and would be a new run."""
    speech = out / "speech"
    if (speech / _MARKER).is_file():
        return speech
    if speech.exists() or WorkFolder(out).started:
        raise EartuneError("This is neither an empty folder nor an earlier demo. Choose another --out.", out)
    with WorkFolder(out).hold(), atomic(speech) as scratch:
        _speak(lines, scratch)
    return speech


def _speak(lines: list[Line], speech: Path) -> None:
    voices = {voice.name: voice for voice in open_voices(line.voice for line in lines)}
    takes = [
        Take(f"{line.split}-{number:03}", line.text, line.text, "en", voices[line.voice], line.variation, number)
        for number, line in enumerate(lines)
    ]
    rows = list(record_all(takes, speech))
    for row in rows:
        if "rejected" in row:
            raise EartuneError(f"The voice {row['voice']} gave a clip of {row['text']!r} that is {row['rejected']}.")
    for split in {line.split for line in lines}:
        in_split = (row for row, line in zip(rows, lines, strict=True) if line.split == split)
        write_json_lines(speech / f"{split}.json", in_split)
    write_json(speech / _MARKER, {"format_version": 1, "voices": list(voices)})
