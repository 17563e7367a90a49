import numpy as np
import pytest

from eartune.audio.decode import load_audio
from eartune.data.read import read_examples


@pytest.fixture(scope="session")
def utterances(shared):
    return [load_audio(example.audio[0]) for example in read_examples(shared / "data/an4/train.json")[:40]]


@pytest.fixture(scope="session")
def speech(utterances):
    """Three seconds."""
    return np.concatenate(utterances)[:48_000]
