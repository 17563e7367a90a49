"""The built-in general audio."""

import subprocess
import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np

from eartune.core.files import read_json_lines
from eartune.core.records import TRANSCRIBE, Request
from eartune.decoding.waves import WaveDecoder
from eartune.evaluation.stand_in import transcribe
from eartune.models.loading import load_model
from eartune.recipe.schema import Recipe
from eartune.synthesis.general_speech import FOLDER, built_in
from eartune.text.align import align_words

SENTENCES = Path(__file__).parents[2] / "scripts/general_sentences"


def test_every_sentence_is_spoken_once_and_none_is_both_anchor_and_held_out():
    spoken = [row["text"] for name in ("anchor", "held-out") for row in read_json_lines(FOLDER / f"{name}.json")]
    written = [line for file in SENTENCES.glob("*.txt") for line in file.read_text(encoding="utf-8").splitlines()]
    assert sorted(spoken) == sorted(set(written))


def test_any_opening_of_the_anchor_has_every_language():
    counts = Counter(row["lang"] for row in read_json_lines(FOLDER / "anchor.json")[:32])
    assert len(counts) == 9 and counts.most_common(1)[0][0] == "en"


def test_it_needs_no_synthesizer_and_sounds_the_same_in_every_process(tmp_path):
    program = f"""if True:
        import sys, numpy
        sys.modules.update(piper_tts=None, onnx=None, onnxruntime=None, huggingface_hub=None)
        from eartune.synthesis.general_speech import built_in
        numpy.save({str(tmp_path / "clip.npy")!r}, next(iter(built_in().anchor)).wave)"""
    subprocess.run([sys.executable, "-c", program], check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "clip.npy"), next(iter(built_in().anchor)).wave)


def test_whisper_hears_in_each_clip_what_its_row_says(published):
    # From the second file, and so not at the start of one.
    clips = [clip for clip in islice(built_in().held_out, 45, 60) if clip.language == "en"][:4]
    decoder = WaveDecoder(load_model(published["whisper"], Recipe()), Request("", (), TRANSCRIBE))
    for clip, (text, language) in zip(clips, transcribe(decoder, clips), strict=True):
        assert language == "en"
        assert np.mean([kind == "equal" for kind, _, _ in align_words(clip.text, text)]) > 0.6
