"""The demo's speech: Piper voices speak short commands with invented product names."""

import itertools
import random
from pathlib import Path

from eartune.core.errors import EartuneError
from eartune.core.files import atomic, write_json, write_json_lines
from eartune.core.outputs import WorkFolder
from eartune.core.progress import track
from eartune.synthesis.inputs import Sentence
from eartune.synthesis.utterances import Utterance, synthesize
from eartune.synthesis.variation import CLEAN, Variation
from eartune.synthesis.voices import DEFAULT_VOICES, open_voices

HELD_OUT_VOICE = "en_GB-cori-high"

# No recogniser can spell these invented names until it is taught them.
_PRODUCTS = ("Zorvex", "Quilby", "Nimbrel", "Tavrio", "Plexum", "Okiva", "Drumlit", "Fenzio")
_ACTIONS = ("Start", "Stop", "Open", "Close", "Check", "Update", "Restart", "Unlock", "Connect", "Find")
_ENDINGS = ("", " now", " again", " today")
# Two voices are few, so each training clip gets a pitch of its own.
_VARIED = Variation(speed=(0.95, 1.25), noise=0, reverb=0, telephone=0)
_MARKER = "demo.json"


def demo_texts() -> dict[str, list[str]]:
    """By split. No sentence is said twice, so the test shares neither a voice nor a sentence with training."""
    texts = [f"{action} {name}{end}." for action, name, end in itertools.product(_ACTIONS, _PRODUCTS, _ENDINGS)]
    random.Random(0).shuffle(texts)
    return {"train": texts[:200], "dev": texts[200:230], "test": texts[230:270]}


def prepare_speech(out: Path, texts: dict[str, list[str]]) -> Path:
    """Speak the texts only once: another machine's samples differ in their last bits, and would be a new run."""
    speech = out / "speech"
    if (speech / _MARKER).is_file():
        return speech
    if speech.exists() or WorkFolder(out).started:
        raise EartuneError("This is neither an empty folder nor an earlier demo. Choose another --out.", out)
    with WorkFolder(out).hold(), atomic(speech) as scratch:
        *training, held_out = voices = open_voices([*DEFAULT_VOICES, HELD_OUT_VOICE])
        numbers = itertools.count()
        for split, lines in texts.items():
            speakers, variation = ([held_out], CLEAN) if split == "test" else (training, _VARIED)
            utterances = [
                Utterance(f"{split}-{n:03}", Sentence(text, text), "en", speakers[n % len(speakers)], variation, n)
                for text, n in zip(lines, numbers, strict=False)
            ]
            rows = list(track(synthesize(utterances, scratch), f"Speaking {split}", len(lines)))
            if bad := next((row for row in rows if "rejected" in row), None):
                raise EartuneError("The voice {voice} gave a clip of {text!r} that is {rejected}.".format_map(bad))
            write_json_lines(scratch / f"{split}.json", rows)
        write_json(scratch / _MARKER, {"format_version": 1, "voices": [voice.name for voice in voices]})
    return speech
