import pytest
from models.families.references import open_reference
from running import load
from tiny_families import BUILDERS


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
