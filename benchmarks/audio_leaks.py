"""How many disguised copies the audio leak check finds, and how many different takes it wrongly flags.

python benchmarks/audio_leaks.py DATA    # DATA holds an4/ and fsdd/, each with train.json, dev.json and test.json
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr

from eartune.audio.decode import load_audio
from eartune.audio.perturb import add_noise
from eartune.audio.soundprint import SoundIndex, is_same_sound, soundprint
from eartune.core.records import SAMPLE_RATE, AudioRef, Example
from eartune.data.leaks import find_audio_leaks
from eartune.data.read import read_examples
from eartune.data.select import sample

CODECS = {".mp3": "libmp3lame", ".m4a": "aac", ".webm": "libopus", ".opus": "libopus"}


def encode(path: Path, samples: np.ndarray, rate: int = SAMPLE_RATE, bit_rate: int = 32_000, **options: str) -> Path:
    """Write 16 kHz mono samples at another rate, in the format that the suffix names."""
    samples = soxr.resample(samples, SAMPLE_RATE, rate).clip(-1, 1)
    if path.suffix not in CODECS:
        soundfile.write(path, samples, rate)
        return path
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(CODECS[path.suffix], rate=rate, layout="mono")
        stream.codec_context.bit_rate = bit_rate
        frame = av.AudioFrame.from_ndarray(samples[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


DISGUISES: dict[str, Callable[[Path, np.ndarray], Path]] = {
    "mp3 at 32 kbit/s": lambda path, samples: encode(path.with_suffix(".mp3"), samples),
    "resampled to 8 kHz": lambda path, samples: encode(path, samples, 8000),
    "resampled to 44.1 kHz": lambda path, samples: encode(path, samples, 44_100),
    "gain of -20 dB": lambda path, samples: encode(path, samples / 10),
    "gain of +12 dB": lambda path, samples: encode(path, samples * 4),
    "8 kHz, -6 dB and mp3 at 16 kbit/s": lambda path, samples: encode(
        path.with_suffix(".mp3"), samples / 2, 8000, 16_000
    ),
    "Opus at 24 kbit/s": lambda path, samples: encode(path.with_suffix(".opus"), samples, bit_rate=24_000),
    "first third cut off": lambda path, samples: encode(path, samples[len(samples) // 3 :]),
    "white noise at 20 dB": lambda path, samples: encode(path, add_noise(samples, 20, np.random.default_rng(0))),
}


def count_found(originals: list[Example], disguise: str, folder: Path) -> tuple[int, int]:
    """Disguised copies that are matched with their original, and matches with any other clip."""
    copies = []
    for number, example in enumerate(originals):
        path = DISGUISES[disguise](folder / f"{number}.wav", load_audio(example.audio[0]))
        copies.append(Example(str(number), (AudioRef(str(path)),), {}))
    leaks = find_audio_leaks(copies, {"test": originals})["test"]
    right = sum(leak.train_index == leak.test_index for leak in leaks)
    return right, len(leaks) - right


def flagged_pairs(examples: list[Example]) -> list[tuple[str, str]]:
    """Every clip is tried against every other one."""
    index = SoundIndex([soundprint(example.audio[0], query=False) for example in examples])
    return [
        (example.id, examples[candidate.number].id)
        for number, example in enumerate(examples)
        for candidate in index.candidates(soundprint(example.audio[0], query=True))
        if candidate.number != number and is_same_sound(candidate)
    ]


def read_splits(folder: Path) -> dict[str, list[Example]]:
    return {split: read_examples(folder / f"{split}.json") for split in ("train", "dev", "test")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--clips", type=int, default=200)
    arguments = parser.parse_args()
    an4 = read_splits(arguments.data / "an4")
    originals = sample(an4["train"], seed=0, rows=arguments.clips)
    print(f"| copy of {len(originals)} AN4 clips | found | matched with another clip |\n|---|--:|--:|")
    for disguise in DISGUISES:
        with tempfile.TemporaryDirectory() as folder:
            print("| {} | {} | {} |".format(disguise, *count_found(originals, disguise, Path(folder))), flush=True)
    takes = [example for split in read_splits(arguments.data / "fsdd").values() for example in split]
    print(f"\nFSDD, all pairs of {len(takes):,} takes: {len(flagged_pairs(takes))} flagged")
    started = time.process_time()
    find_audio_leaks(an4.pop("train"), an4)
    print(f"AN4 train against dev and test: {time.process_time() - started:.1f} s of CPU time")


if __name__ == "__main__":
    main()
