import sys

import numpy as np
import pytest

from eartune import EartuneError
from eartune.core.records import SAMPLE_RATE
from eartune.synth.piper import PiperVoice


@pytest.fixture(scope="module")
def voice():
    return PiperVoice("en_US-ljspeech-medium")


def test_speaks_every_sentence_at_the_pace_asked_for(voice):
    slow = voice.speak("Open the door.", speed=0.5)
    fast = voice.speak("Open the door.", speed=1.5)
    longer = voice.speak("Open the door. Then close the window again.", speed=1.5)
    assert fast.dtype == np.float32
    assert 0.3 < len(fast) / SAMPLE_RATE < 2
    assert fast.std() > 0.02
    assert len(slow) > 1.3 * len(fast)
    assert len(longer) > 1.3 * len(fast)


def test_text_with_nothing_to_say_is_refused(voice):
    with pytest.raises(EartuneError, match="nothing to say"):
        voice.speak("")


def test_a_malformed_name_is_shown_a_good_one():
    with pytest.raises(EartuneError, match="en_US-ljspeech-medium"):
        PiperVoice("ljspeech")


def test_a_voice_that_cannot_be_fetched_is_named(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(EartuneError, match="Could not fetch the voice en_US-nobody-low"):
        PiperVoice("en_US-nobody-low")


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "piper", None)
    with pytest.raises(EartuneError, match="pip install piper-tts"):
        PiperVoice("en_US-ljspeech-medium")
