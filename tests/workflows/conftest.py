import pytest
import tones
from real_speech import an4, clips, manifest  # noqa: F401

import eartune


@pytest.fixture(scope="session")
def small_data(tmp_path_factory):
    return tones.write_sets(tmp_path_factory.mktemp("tones"), train=64, dev=32, test=16)


@pytest.fixture(scope="session")
def small_job(small_data, tiny_whisper, tiny_llm):
    settings = tones.QUICK | {"train.evaluations": 1}
    return {**small_data, "encoder": tiny_whisper, "llm": tiny_llm, "rival": "none", "settings": settings}


@pytest.fixture(scope="session")
def healthy(small_job, tmp_path_factory):
    run = tmp_path_factory.mktemp("healthy") / "run"
    eartune.finetune(**small_job, out=run)
    return run


@pytest.fixture(scope="session")
def teacher_data(tmp_path_factory):
    return tones.write_sets(tmp_path_factory.mktemp("teaching"), train=64, dev=16, test=16, unseen=24)


@pytest.fixture(scope="session")
def teacher(teacher_data, tiny_whisper, tiny_llm, tmp_path_factory):
    run = tmp_path_factory.mktemp("teacher") / "run"
    settings = tones.QUICK | {"train.evaluations": 3, "train.epochs": 8}
    eartune.finetune(
        train=teacher_data["train"],
        dev=teacher_data["dev"],
        encoder=tiny_whisper,
        llm=tiny_llm,
        rival="none",
        out=run,
        settings=settings,
    )
    return run
