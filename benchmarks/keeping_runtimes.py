"""How `keeping.py` has a Whisper decode: in eartune, in faster-whisper and in Transformers."""

import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from keeping_audio import NON_SPEECH, Row, Sets, read_rows, recordings, wave_of

import eartune
from eartune.core.records import SAMPLE_RATE

# OpenAI's. Transformers measures compression on tokens, where its documentation gives 1.35 for OpenAI's 2.4.
FALLBACK = {
    "temperature": (0.0, 0.2, 0.4, 0.6, 0.8, 1.0),
    "compression_ratio_threshold": 1.35,
    "logprob_threshold": -1.0,
    "no_speech_threshold": 0.6,
}


@dataclass(frozen=True)
class Model:
    folder: Path
    cache: Path
    sets: Sets

    def decode(self, way: str, names: list[str]) -> Iterator[tuple[str, list[Row]]]:
        """Each set's name, and what the model wrote for its clips or recordings."""
        if way == "clips":
            yield from self._clips(names).items()
            return
        previous = not way.endswith("no-previous")
        for name in names:
            if way == "detection":
                yield name, self._detect(name)
            elif way.startswith("faster-whisper"):
                yield name, self._faster_whisper(name, previous)
            else:
                yield name, self._transformers(name, previous)

    def _clips(self, names: list[str]) -> dict[str, list[Row]]:
        """All sets go in one manifest, so that the model loads once."""
        rows = [
            {key: row[key] for key in ("audio_filepath", "duration", "text", "lang")} | {"source": name}
            for name in names
            for row in self.sets.rows(name)
            if name != "asterisk" or row["lang"] != "en"
        ]
        with tempfile.TemporaryDirectory() as scratch:
            manifest, out = Path(scratch, "rows.jsonl"), Path(scratch, "predictions.jsonl")
            manifest.write_text("".join(json.dumps(row) + "\n" for row in rows))
            eartune.eval(self.folder, manifest, out)
            written = read_rows(out)
        return {name: [row for row in written if row["source"] == name] for name in names}

    def _converted(self) -> Any:
        import ctranslate2
        from faster_whisper import WhisperModel

        if not (folder := self.cache / "ctranslate2").is_dir():
            kept = ["tokenizer.json", "preprocessor_config.json"]
            converter = ctranslate2.converters.TransformersConverter(str(self.folder), copy_files=kept)
            Path(converter.convert(str(folder.with_suffix(".partial")), quantization="int8", force=True)).rename(folder)
        # A model's thread reads the seed once, so each set loads the model anew.
        ctranslate2.set_random_seed(0)
        return WhisperModel(str(folder), compute_type="int8")

    def _detect(self, name: str) -> list[Row]:
        model = self._converted()
        return [{"language": model.detect_language(wave_of(row))[0]} for row in self.sets.rows(name)]

    def _faster_whisper(self, name: str, previous: bool) -> list[Row]:
        """With its defaults, so it detects the language."""
        model = self._converted()

        def transcribe(wave: np.ndarray) -> Row:
            segments, info = model.transcribe(wave, condition_on_previous_text=previous)
            timed = [(each.text, float(each.start), float(each.end)) for each in segments]
            return {"language": info.language, "segments": timed}

        waves = self.sets.non_speech() if name == NON_SPEECH else [each.wave for each in recordings(self.sets, name)]
        return list(map(transcribe, waves))

    def _transformers(self, name: str, previous: bool) -> list[Row]:
        """The language is given, so that an export that pins one is asked what the base is asked."""
        import torch
        from transformers import WhisperForConditionalGeneration, WhisperProcessor

        processor = WhisperProcessor.from_pretrained(self.folder)
        model = WhisperForConditionalGeneration.from_pretrained(self.folder, dtype=torch.float32)
        model.to("cuda" if torch.cuda.is_available() else "cpu")
        whole = {"sampling_rate": SAMPLE_RATE, "truncation": False, "return_attention_mask": True}
        asked = {"return_timestamps": True, "return_segments": True, "condition_on_prev_tokens": previous}
        written = []
        for recording in recordings(self.sets, name):
            torch.manual_seed(0)
            inputs = processor(recording.wave, return_tensors="pt", **whole).to(model.device)
            answer = model.generate(**inputs, language=recording.language, task="transcribe", **asked, **FALLBACK)
            timed = [
                (processor.decode(each["tokens"], skip_special_tokens=True), float(each["start"]), float(each["end"]))
                for each in answer["segments"][0]
            ]
            written.append({"segments": timed})
        return written
