import functools
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tones
from hypothesis import settings

import eartune
from eartune.audio.decode import write_audio
from eartune.core.records import AudioRef, Example
from eartune.recipe.load import load_recipe
from eartune.recipe.resolved import Resolved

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
    return tones.write_sets(tmp_path_factory.mktemp("tones"), train=96, dev=40, test=40)


@pytest.fixture(scope="session")
def job(data, tiny_whisper, tiny_llm):
    """Arguments for a `finetune` that takes a few seconds."""
    return {**data, "encoder": tiny_whisper, "llm": tiny_llm, "rival": "none", "settings": tones.QUICK}


@pytest.fixture(scope="session")
def finished(job, tmp_path_factory):
    run = tmp_path_factory.mktemp("finished") / "run"
    eartune.finetune(**job | {"rival": None}, out=run)
    return run


@pytest.fixture(scope="session")
def published():
    """Real weights from the Hugging Face Hub."""
    if os.environ.get("HF_HUB_OFFLINE"):
        pytest.skip("real weights come from the Hub, and HF_HUB_OFFLINE is set")
    from eartune.checkpoint.source import locate

    return {"whisper": locate("openai/whisper-tiny"), "llm": locate("HuggingFaceTB/SmolLM2-135M-Instruct")}


@pytest.fixture(scope="session")
def exact_float32():
    """A GPU would otherwise round the convolutions' inputs to 10 bits."""
    import torch

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.fixture
def build(tiny_whisper, tiny_llm, exact_float32):
    """A composed model whose adapters are not zero, and its resolved recipe."""
    import torch

    from eartune.models.adapt.parts import adapt, trainable
    from eartune.models.loading import compose_model
    from eartune.training.defaults import choose_parts

    # A run derives these from its training set.
    schedule = {"train.epochs": 1, "train.tokens_per_step": 512, "train.warmup_steps": 0, "connector.align_epochs": 0}

    def make(settings=None, encoder=tiny_whisper, llm=tiny_llm):
        asked = load_recipe(None, {"dtype": "float32", "connector.dropout": 0, "connector.jitter": 0}, settings)
        model = compose_model(encoder, llm, asked)
        chosen = choose_parts(model, asked, acoustic=True, transcribes=True).with_defaults(schedule)
        recipe = Resolved.from_flat(chosen.flat() | {"dtype": model.compute.precision})
        adapt(model, recipe)
        for name, parameter in trainable(model).items():
            if "lora_B" in name:
                torch.nn.init.normal_(parameter, std=0.02)
        with model.compute.autocast():
            model.update_padding_memory([0.1 * torch.randn(16_000, device=model.compute.device)], step=0)
        return model, recipe

    return make


@pytest.fixture
def examples_of(tmp_path):
    """Examples in tones, one of each length in seconds."""

    def make(*seconds):
        rng, examples = np.random.default_rng(0), []
        for index, length in enumerate(seconds):
            words = list(rng.choice(list(tones.PITCHES), 1 + index % 3))
            write_audio(path := tmp_path / f"{index}.wav", tones.speak(words, rng, length / len(words)))
            examples.append(Example(str(index), (AudioRef(str(path)),), {"text": " ".join(words)}))
        return examples

    return make


@pytest.fixture(scope="session")
def short_whisper(tmp_path_factory):
    """A random decoder could not find a word in 30 s of padding, nor learn an end of text that is the padding's id."""
    from random_models import save_whisper

    sizes = {"d_model": 48, "layers": 1, "attention_heads": 1, "ffn_dim": 96}
    return save_whisper(tmp_path_factory.mktemp("short"), sizes, max_source_positions=50, pad_token_id=0)


@pytest.fixture(scope="session")
def guide_files(tmp_path_factory):
    """A folder of manifests whose rows have a target for every task."""
    import guides

    return guides.write_files(tmp_path_factory.mktemp("guides"))


@pytest.fixture(scope="session")
def follow(guide_files, short_whisper, tiny_llm):
    """Run a guide's commands among `guide_files`, once however many tests ask."""
    import guides

    return functools.cache(lambda guide: guides.follow(guide, guide_files, short_whisper, tiny_llm))
