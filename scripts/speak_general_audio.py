"""Speak the sentences of the built-in general audio, after adding or changing one. Needs the `synth` extra.

Each line gets a blend of two of Kokoro's voices. The held-out lines get voices that the anchor never has. Lines are
kept in --work, so a second call speaks only what has changed.
"""

import argparse
import unicodedata
from pathlib import Path

import numpy as np
import soundfile
import soxr
from piper_tts.phonemize_espeak import EspeakPhonemizer

from eartune.checkpoint.source import read_config
from eartune.core.files import write_json_lines
from eartune.core.fingerprint import fingerprint
from eartune.core.records import SAMPLE_RATE
from eartune.synthesis.runtime import SeededSession, download

TEXTS, OUT = Path(__file__).with_name("general_sentences"), Path(__file__).parents[1] / "src/eartune/synthesis/general"
KOKORO, KOKORO_RATE = "onnx-community/Kokoro-82M-v1.0-ONNX", 24_000
ESPEAK_VOICES = {"en": "en-us", "es": "es-419", "pt": "pt-br"}
# A voice's first letter is its language. Kokoro has none for the last four, which are spoken with an accent.
NATIVE = {
    "en": "ab",
    "es": "e",
    "fr": "f",
    "it": "i",
    "pt": "p",
    "ru": "eihp",
    "de": "abih",
    "nl": "abih",
    "pl": "eihp",
}
HELD_OUT_VOICES = ("af_nova", "af_sarah", "am_eric", "am_michael", "bf_emma", "bm_george", "hf_beta", "hm_psi")
HELD_OUT_EVERY, LINES_IN_FILE = 7, 40
ENGLISH_SOUNDS = str.maketrans("ʲrxɬ", "jɹkl")
# For libsndfile, about 18 kbit/s.
OPUS_COMPRESSION = 0.95


class Speaker:
    def __init__(self, voices: Path) -> None:
        self.styles = {
            file.stem: np.fromfile(file, np.float32).reshape(-1, 1, 256) for file in sorted(voices.glob("*.bin"))
        }
        self.ids = read_config(download(KOKORO, "tokenizer.json", "Kokoro"))["model"]["vocab"]
        self.session, self.phonemizer = SeededSession(download(KOKORO, "onnx/model.onnx", "Kokoro")), EspeakPhonemizer()

    def speak(self, text: str, language: str, held_out: bool) -> np.ndarray:
        seed = int(fingerprint(text)[:15], 16)
        rng, allowed = (
            np.random.default_rng(seed),
            [name for name in self.styles if (name in HELD_OUT_VOICES) == held_out],
        )
        native = [name for name in allowed if name[0] in NATIVE[language]]
        # Some languages have only a voice or two, which the held-out lines must then share, in equal parts.
        first = rng.choice(native or [name for name in self.styles if name[0] in NATIVE[language]])
        share = rng.uniform(0, 0.45) if native else 0.5
        sentences = self.phonemizer.phonemize(ESPEAK_VOICES.get(language, language), text)
        sounds = unicodedata.normalize("NFC", " ".join(map("".join, sentences)))
        sounds = sounds.translate(ENGLISH_SOUNDS) if language == "en" else sounds
        sounds = "".join(each if each in self.ids else unicodedata.normalize("NFD", each) for each in sounds)
        ids = [self.ids[each] for each in sounds if each in self.ids]
        style = (1 - share) * self.styles[first][len(ids)] + share * self.styles[rng.choice(allowed)][len(ids)]
        speed = np.array([rng.uniform(0.95, 1.2)], np.float32)
        inputs = {"input_ids": np.array([[0, *ids, 0]]), "style": style.astype(np.float32), "speed": speed}
        wave = soxr.resample(self.session.run(inputs, seed), KOKORO_RATE, SAMPLE_RATE)
        loud = np.flatnonzero(abs(wave) > 0.01 * abs(wave).max())
        return 0.7 * wave[max(0, loud[0] - 800) : loud[-1] + 1600] / abs(wave).max()


def lines_in_order() -> list[tuple[str, str, bool]]:
    """The held-out lines, then the rest with the languages in turn, so that any opening is a fair sample."""
    lines = []
    for language in NATIVE:
        texts = (TEXTS / f"{language}.txt").read_text(encoding="utf-8").splitlines()
        lines += [
            (at % HELD_OUT_EVERY < HELD_OUT_EVERY - 1, (at + 0.5) / len(texts), text, language)
            for at, text in enumerate(texts)
        ]
    return [(text, language, not anchors) for anchors, _, text, language in sorted(lines)]


def write_set(name: str, clips: list[tuple[str, str, Path]]) -> None:
    """A manifest, whose rows point into short files, so that a run decodes only what it uses."""
    rows = []
    for first in range(0, len(clips), LINES_IN_FILE):
        file, waves = f"{name}-{first // LINES_IN_FILE:02}.opus", list[np.ndarray]()
        for text, language, clip in clips[first : first + LINES_IN_FILE]:
            offset = sum(map(len, waves)) / SAMPLE_RATE
            waves.append(soundfile.read(clip)[0])
            place = {"audio_filepath": file, "offset": offset, "duration": len(waves[-1]) / SAMPLE_RATE}
            rows.append(place | {"text": text, "lang": language, "synthetic": True})
        soundfile.write(
            OUT / file, np.concatenate(waves), SAMPLE_RATE, "OPUS", format="OGG", compression_level=OPUS_COMPRESSION
        )
    write_json_lines(OUT / f"{name}.json", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--voices", type=Path, required=True, help=f"The folder voices/ of {KOKORO}.")
    parser.add_argument("--work", type=Path, required=True)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    speaker, sets = Speaker(options.voices), {"anchor": [], "held-out": []}
    for text, language, held_out in lines_in_order():
        if not (file := options.work / f"{fingerprint(text, language, held_out)}.flac").is_file():
            soundfile.write(file, speaker.speak(text, language, held_out), SAMPLE_RATE)
        sets["held-out" if held_out else "anchor"].append((text, language, file))
    for name, clips in sets.items():
        write_set(name, clips)
