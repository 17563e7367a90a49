import os
import subprocess
import sys
from pathlib import Path

import pytest
import tones
from hypothesis import settings

import eartune

# Parallel test workers each take one core. More threads than cores make all of them crawl.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of real speech and fixtures, which is not part of the repository."""
    folder = Path(os.environ.get("EARTUNE_SHARED", Path(__file__).parents[2] / "shared")).resolve()
    if not (folder / "data").is_dir():
        pytest.skip(f"no real speech in {folder}; set EARTUNE_SHARED")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EARTUNE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def cli():
    """Run the real command in a new process."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "eartune", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, **options)

    return run


@pytest.fixture(scope="session")
def tiny_whisper(tmp_path_factory):
    from random_models import save_whisper

    return save_whisper(tmp_path_factory.mktemp("whisper"))


@pytest.fixture(scope="session")
def tiny_llm(tmp_path_factory):
    from random_models import save_llm

    return save_llm(tmp_path_factory.mktemp("llm"))


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tones")
    sizes = {"train": 96, "dev": 40, "test": 40}
    return {name: tones.write_set(folder, name, size, seed) for seed, (name, size) in enumerate(sizes.items())}


@pytest.fixture(scope="session")
def job(data, tiny_whisper, tiny_llm):
    """Arguments for a `finetune` that takes a few seconds."""
    return {**data, "encoder": tiny_whisper, "llm": tiny_llm, "settings": tones.QUICK}


@pytest.fixture(scope="session")
def finished(job, tmp_path_factory):
    run = tmp_path_factory.mktemp("finished") / "run"
    eartune.finetune(**job, out=run)
    return run


@pytest.fixture(scope="session")
def published():
    """Real weights from the Hugging Face Hub."""
    if os.environ.get("HF_HUB_OFFLINE"):
        pytest.skip("real weights come from the Hub, and HF_HUB_OFFLINE is set")
    from eartune.checkpoint.source import locate

    return {"whisper": locate("openai/whisper-tiny"), "llm": locate("HuggingFaceTB/SmolLM2-135M-Instruct")}
