"""Fill in the phonemes of the built-in sentences, after adding or changing one. Needs the `synth` extra."""

from pathlib import Path

from piper.phonemize_espeak import EspeakPhonemizer

from eartune.synthesis.general_speech import LANGUAGES, TEXTS

ESPEAK_VOICES = {"en": "en-us", "es": "es-419", "pt": "pt-br"}

if __name__ == "__main__":
    phonemizer = EspeakPhonemizer()
    for language in LANGUAGES:
        file, rows = Path(str(TEXTS / f"{language}.tsv")), []
        for line in file.read_text(encoding="utf-8").splitlines():
            text = line.partition("\t")[0]
            sentences = phonemizer.phonemize(ESPEAK_VOICES.get(language, language), text)
            rows.append(f"{text}\t{' '.join(map(''.join, sentences)).replace('-', '')}\n")
        file.write_text("".join(rows), encoding="utf-8")
