"""Damage that a checkpoint's headers show."""

import os

import pytest
from random_salm import save_salm
from tiny_families import edit_tensors

import eartune
from eartune.core.errors import EartuneError


@pytest.fixture
def folder(tmp_path):
    return save_salm(tmp_path / "salm")


def test_a_tensor_under_another_name_is_found_twice(folder):
    lost = "perception.encoder.layers.1.norm_out.bias"
    edit_tensors(folder / "model.safetensors", lambda t: {"stray" if name == lost else name: t[name] for name in t})
    failed = [finding["detail"] for finding in eartune.inspect(folder)["coverage"] if not finding["holds"]]
    assert failed == ["stray belongs to no part", f"{lost} is missing"]


@pytest.mark.parametrize("size", [0, 100, 200_000])
def test_a_file_that_was_cut_short_is_refused(folder, size):
    os.truncate(folder / "model.safetensors", size)
    with pytest.raises(EartuneError, match="not a whole safetensors file"):
        eartune.inspect(folder)


def test_an_index_that_lists_an_absent_tensor_is_refused(folder):
    (folder / "model.safetensors").rename(folder / "one.safetensors")
    (folder / "model.safetensors.index.json").write_text('{"weight_map": {"llm.head": "one.safetensors"}}')
    with pytest.raises(EartuneError, match=r"lists llm\.head"):
        eartune.inspect(folder)
