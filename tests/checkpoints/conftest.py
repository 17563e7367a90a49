import pytest
from families.conftest import exact_convolutions as exact_convolutions
from random_salm import save_salm


@pytest.fixture(scope="session")
def tiny_salm(tmp_path_factory):
    return save_salm(tmp_path_factory.mktemp("salm"))
