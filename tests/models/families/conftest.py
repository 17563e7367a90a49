import functools

import pytest
import torch
from tiny_families import BUILDERS
from models.families.references import open_reference
from running import load


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    @functools.cache
    def build(family):
        folder = tmp_path_factory.mktemp(family) / "model"
        BUILDERS[family](folder)
        return folder

    return build


@pytest.fixture(autouse=True)
def exact_convolutions():
    """On a GPU they round to TF32 by default, and the references run on the CPU."""
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.fixture(scope="module", params=BUILDERS)
def family(request):
    return request.param


@pytest.fixture(scope="module")
def folder(checkpoint, family):
    return checkpoint(family)


@pytest.fixture(scope="module")
def model(folder):
    """Shared between tests, so those that change it load their own."""
    return load(folder)


@pytest.fixture(scope="module")
def reference(family, folder):
    return open_reference(family, folder)
