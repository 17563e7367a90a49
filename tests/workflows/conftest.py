import pytest
import tones

import eartune


@pytest.fixture(scope="package")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tones")
    sizes = {"train": 64, "dev": 32, "test": 16}
    return {name: tones.write_set(folder, name, size, seed) for seed, (name, size) in enumerate(sizes.items())}


@pytest.fixture(scope="package")
def job(data, tiny_whisper, tiny_llm):
    settings = tones.QUICK | {"train.evaluations": 1}
    return {**data, "encoder": tiny_whisper, "llm": tiny_llm, "settings": settings}


@pytest.fixture(scope="package")
def healthy(job, tmp_path_factory):
    run = tmp_path_factory.mktemp("healthy") / "run"
    eartune.finetune(**job, out=run)
    return run

@pytest.fixture(scope="session")
def sets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("combining")
    sizes = {"train": 64, "dev": 16, "test": 16, "unseen": 24}
    return {name: tones.write_set(folder, name, size, seed) for seed, (name, size) in enumerate(sizes.items())}


@pytest.fixture(scope="session")
def teacher(sets, tiny_whisper, tiny_llm, tmp_path_factory):
    run = tmp_path_factory.mktemp("teacher") / "run"
    settings = tones.QUICK | {"train.evaluations": 3, "train.epochs": 8}
    eartune.finetune(
        train=sets["train"], dev=sets["dev"], encoder=tiny_whisper, llm=tiny_llm, out=run, settings=settings
    )
    return run
