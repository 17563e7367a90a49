"""A whole run that needs no data: synthetic voices speak a small task, and `finetune` learns it."""

import itertools
import random
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from eartune.audio.decode import write_audio
from eartune.audio.perturb import change_speed
from eartune.core.errors import EartuneError
from eartune.core.files import StrPath, atomic, cache_folder, remove, write_json, write_json_lines
from eartune.core.fingerprint import fingerprint
from eartune.core.parallel import prefetch
from eartune.core.progress import say, track
from eartune.core.records import SAMPLE_RATE
from eartune.synth.piper import PiperVoice
from eartune.synth.voice import Voice

ROWS = {"train": 200, "dev": 30, "test": 40}
TRAINING_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium")
HELD_OUT_VOICE = "en_GB-cori-high"

# No recogniser can spell these invented names until it is taught them.
_PRODUCTS = ("Zorvex", "Quilby", "Nimbrel", "Tavrio", "Plexum", "Okiva", "Drumlit", "Fenzio")
_ACTIONS = ("Start", "Stop", "Open", "Close", "Check", "Update", "Restart", "Unlock", "Connect", "Find")
_ENDINGS = ("", " now", " again", " today")
_SPEEDS = (0.95, 1.25)
# Two voices are few, so each training clip gets a pitch of its own.
_PITCHES = (0.88, 1.14)
_MARKER = "demo.json"


class Line(NamedTuple):
    split: str
    text: str
    voice: str
    speed: float = 1.0
    pitch: float = 1.0


def demo(out: StrPath = "runs/demo") -> dict[str, Any]:
    """Speak the task into OUT/speech, fine-tune on it, and return the report. A second call resumes the first."""
    say(
        "This demo's speech is synthetic: Piper voices speak short commands with invented product names, and one "
        "voice is held out for the test. It shows how eartune works, not how a model does on real recordings."
    )
    speech = prepare_speech(Path(out), script(ROWS))

    # Imported late, so that a wrong folder or a missing extra is reported without waiting for torch.
    from eartune.workflows.finetune import finetune

    return finetune(
        out=out,
        train=[speech / "train.json"],
        dev=speech / "dev.json",
        test=speech / "test.json",
        model="openai/whisper-tiny",
        epochs=4,
        settings={"train.evaluations": 2},
        prepared=speech,
    )


def script(rows: dict[str, int]) -> list[Line]:
    """Who says what. No sentence is said twice, so the test shares neither a voice nor a sentence with training."""
    chance = random.Random(0)
    texts = [f"{action} {name}{end}." for action, name, end in itertools.product(_ACTIONS, _PRODUCTS, _ENDINGS)]
    chance.shuffle(texts)
    splits = [split for split, count in rows.items() for _ in range(count)]
    return [
        Line(split, text, HELD_OUT_VOICE)
        if split == "test"
        else Line(split, text, voice, chance.uniform(*_SPEEDS), chance.uniform(*_PITCHES))
        for split, text, voice in zip(splits, texts, itertools.cycle(TRAINING_VOICES), strict=False)
    ]


def prepare_speech(out: Path, lines: list[Line]) -> Path:
    """Speak the lines only once: Piper never gives the same samples twice, and new audio would be a new run."""
    speech = out / "speech"
    try:
        with FileLock(cache_folder() / "locks" / f"demo-{fingerprint(out.resolve())}", blocking=False):
            if not (speech / _MARKER).is_file():
                _claim(out)
                with atomic(speech) as scratch:
                    _speak(lines, scratch)
    except Timeout as error:
        raise EartuneError("Another demo is writing here. Wait for it, or choose another --out.", out) from error
    return speech


def _claim(out: Path) -> None:
    """Refuse anything but an empty folder, or one that holds only what a killed demo left."""
    abandoned = set(out.glob(".speech.*.partial"))
    if out.is_file() or set(out.glob("*")) - abandoned:
        raise EartuneError("This is neither an empty folder nor an earlier demo. Choose another --out.", out)
    for scratch in abandoned:
        remove(scratch)


def _speak(lines: list[Line], folder: Path) -> None:
    voices: dict[str, Voice] = {name: PiperVoice(name) for name in sorted({line.voice for line in lines})}
    (folder / "audio").mkdir(parents=True)

    def record(numbered: tuple[int, Line]) -> dict[str, Any]:
        number, line = numbered
        samples = change_speed(voices[line.voice].speak(line.text, line.speed), line.pitch)
        name = f"{line.split}-{number:03}"
        write_audio(folder / "audio" / f"{name}.flac", samples)
        return {
            "id": name,
            "audio_filepath": f"audio/{name}.flac",
            "duration": len(samples) / SAMPLE_RATE,
            "text": line.text,
            "lang": "en",
            "speaker": line.voice,
            "synthetic": True,
        }

    rows = list(track(prefetch(record, enumerate(lines)), "Speaking", len(lines)))
    for split in {line.split for line in lines}:
        in_split = (row for row, line in zip(rows, lines, strict=True) if line.split == split)
        write_json_lines(folder / f"{split}.json", in_split)
    write_json(folder / _MARKER, {"format_version": 1, "voices": list(voices)})
