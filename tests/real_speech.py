"""Fixtures of real speech, for the tests of data sets and of the verbs that reshape them."""

import shutil

import pytest

from eartune.core.files import write_json_lines
from eartune.data.read import read_examples


@pytest.fixture(scope="session")
def an4(shared):
    return read_examples(shared / "data/an4/train.json")


@pytest.fixture
def clips(tmp_path, an4):
    """Real speech of three seconds each, as clips/0.flac to clips/3.flac."""
    (tmp_path / "clips").mkdir()
    chosen = [example for example in an4 if example.row["duration"] == 3][:4]
    return [
        shutil.copy(example.audio[0].path, tmp_path / f"clips/{number}.flac") for number, example in enumerate(chosen)
    ]


@pytest.fixture
def manifest(tmp_path):
    def write(rows, name="data.json"):
        write_json_lines(tmp_path / name, rows)
        return tmp_path / name

    return write
