import pytest
from random_salm import save_salm


@pytest.fixture(scope="session")
def tiny_salm(tmp_path_factory):
    return save_salm(tmp_path_factory.mktemp("salm"))
