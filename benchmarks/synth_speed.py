"""`synth` against Piper called line by line with its defaults: wall time, and the share of the cores that each uses.

python benchmarks/synth_speed.py [--lines 100]
"""

import argparse
import os
import tempfile
import time
import wave
from collections.abc import Callable
from pathlib import Path

import piper_tts
from huggingface_hub import hf_hub_download
from synth_drugs import DRUGS, TEMPLATES

from eartune.workflows.synth import synth

VOICE = "en_US-ljspeech-medium"


def plain_piper(weights: str, lines: list[str], out: Path) -> float:
    voice, seconds = piper_tts.PiperVoice.load(weights), 0.0
    for number, line in enumerate(lines):
        with wave.open(str(out / f"{number}.wav"), "wb") as file:
            voice.synthesize_wav(line, file)
            seconds += file.getnframes() / file.getframerate()
    return seconds


def measure(name: str, work: Callable[[], float]) -> float:
    started, used = time.perf_counter(), time.process_time()
    audio = work()
    wall, cpu = time.perf_counter() - started, time.process_time() - used
    print(f"{name}: {wall:.1f} s for {audio:.0f} s of audio; {cpu / wall:.2f} of {os.cpu_count()} cores busy")
    return wall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, default=100)
    count = parser.parse_args().lines
    lines = [template.format(term=name) for name in DRUGS.split() for template in TEMPLATES["test"]][:count]
    weights, _ = (
        hf_hub_download("rhasspy/piper-voices", f"en/en_US/ljspeech/medium/{VOICE}.onnx{end}") for end in ("", ".json")
    )
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        (out / "texts.txt").write_text("\n".join(lines))
        plain = measure("Piper, line by line", lambda: plain_piper(weights, lines, out))
        # At one speed and pitch, both sides compute the same speech. Noise, rooms and telephone lines stay on.
        options = {"voices": VOICE, "speed": (1, 1), "pitch": (1, 1)}
        ours = measure("synth", lambda: synth(texts=out / "texts.txt", out=out / "synth", **options)["seconds"])
    print(f"{plain / ours:.2f}x")


if __name__ == "__main__":
    main()
