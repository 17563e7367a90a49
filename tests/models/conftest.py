import functools

import pytest
from tiny_families import BUILDERS


@pytest.fixture(autouse=True)
def exact_convolutions(exact_float32):
    """The references run on the CPU."""


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    @functools.cache
    def build(family):
        folder = tmp_path_factory.mktemp(family) / "model"
        BUILDERS[family](folder)
        return folder

    return build


@pytest.fixture(scope="session")
def tiny_salm(checkpoint):
    return checkpoint("salm")
