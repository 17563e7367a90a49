import json
import os
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from eartune import EartuneError
from eartune.core.records import SAMPLE_RATE
from eartune.synthesis.runtime import for_espeak
from eartune.synthesis.voices import open_voices, shared_language


@pytest.fixture(scope="module")
def voice():
    if os.environ.get("HF_HUB_OFFLINE"):
        pytest.skip("the voice comes from the Hub, and HF_HUB_OFFLINE is set")
    return open_voices(["en_US-ljspeech-medium"])[0]


def save_graph(file: Path, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 15]> {text}'), file)


def test_speaks_every_sentence_at_the_pace_asked_for(voice):
    slow = voice.speak("Open the door.", speed=0.5)
    fast = voice.speak("Open the door.", speed=1.5)
    longer = voice.speak("Open the door. Then close the window again.", speed=1.5)
    assert fast.dtype == np.float32
    assert 0.3 < len(fast) / SAMPLE_RATE < 2
    assert fast.std() > 0.02
    assert len(slow) > 1.3 * len(fast)
    assert len(longer) > 1.3 * len(fast)
    assert len(voice.speak("")) == 0


def test_the_seed_alone_decides_the_samples(voice):
    first, other, again = (voice.speak("Open.", seed=seed) for seed in (1, 2, 1))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_a_voice_is_not_given_another_language(voice):
    assert shared_language([voice], None) == "en"
    assert shared_language([voice], "en-GB") == "en-GB"
    with pytest.raises(EartuneError, match="speaks en, and the language is de"):
        shared_language([voice], "de")


def test_letters_are_said_by_name_and_brackets_are_not_phonemes():
    assert " ".join(for_espeak("I said D A V I D, a [[name]]", "en").split()) == "I said D eigh V eye D, a name"


def test_a_piper_file_with_many_speakers_and_a_card(tmp_path):
    save_graph(
        tmp_path / "mine.onnx",
        """g (int64[1, N] input, int64[1] input_lengths, float[3] scales, int64[1] sid) => (float[1, N] output) {
            scaled = Mul(input, sid)
            output = Cast<to = 1>(scaled)
        }""",
    )
    config = {"num_symbols": 3, "num_speakers": 4, "audio": {"sample_rate": SAMPLE_RATE}, "espeak": {"voice": "de"}}
    config |= {"phoneme_type": "text", "phoneme_id_map": {"^": [1], "_": [1], "$": [1], "a": [1]}}
    (tmp_path / "mine.onnx.json").write_text(json.dumps(config))
    (tmp_path / "MODEL_CARD").write_text("## Dataset\n\n* License: CC BY 4.0\n")
    [voice] = open_voices([str(tmp_path / "mine.onnx")], licence="not this one")
    assert (voice.name, voice.language, voice.speakers, voice.licence) == ("mine", "de", 4, "CC BY 4.0")
    assert voice.speak("a", seed=7).max() == pytest.approx(3)

    (tmp_path / "mine.onnx").write_bytes(b"not a model")
    with pytest.raises(EartuneError, match="cannot be loaded"):
        open_voices([str(tmp_path / "mine.onnx")])


def test_a_kokoro_folder_gets_the_style_for_each_pieces_length(tmp_path):
    # In Kokoro's layout, a model that repeats the largest number of its style.
    save_graph(
        tmp_path / "onnx/model.onnx",
        """g (int64[1, N] input_ids, float[1, 256] style, float[1] speed) => (float[300] waveform) {
            largest = ReduceMax<keepdims = 0>(style)
            shape = Constant<value_ints = [300]>()
            waveform = Expand(largest, shape)
        }""",
    )
    (tmp_path / "tokenizer.json").write_text(json.dumps({"model": {"vocab": {"$": 0, " ": 1, "n": 2, "o": 3}}}))
    (tmp_path / "voices").mkdir()
    np.repeat(np.arange(510, dtype=np.float32), 256).tofile(tmp_path / "voices/af_mine.bin")
    [voice] = open_voices([f"kokoro:{tmp_path}/voices/af_mine.bin"])
    assert (voice.name, voice.language, voice.licence) == ("kokoro:af_mine", "en", "Apache-2.0")
    assert voice.speak("no no")[100] == pytest.approx(len("no no"), rel=0.01)
    assert len(voice.speak("no " * 200)) == 2 * len(voice.speak("no"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("ljspeech", "look like en_US-ljspeech-medium"),
        ("en_US-nobody-low", "Could not fetch the voice en_US-nobody-low"),
        ("absent.onnx", "settings should be here"),
        ("kokoro:af_nobody", "Could not fetch the voice kokoro:af_nobody"),
        ("kokoro:jf_alpha", "not supported"),
        ("kokoro:af_absent.bin", "not one of the files"),
        ("endpoint:ann", "endpoint:MODEL:VOICE"),
    ],
)
def test_a_wrong_voice_is_explained(monkeypatch, name, message):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(EartuneError, match=message):
        open_voices([name])


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "piper_tts", None)
    with pytest.raises(EartuneError, match="pip install piper-tts"):
        open_voices(["en_US-ljspeech-medium"])
