import contextlib
import functools
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import tones
from random_models import save_whisper

from eartune.audio.decode import write_audio
from eartune.cli.main import build_app
from eartune.core.files import write_json_lines
from eartune.data.read import read_examples

GUIDES = Path(__file__).parents[2] / "docs/guides"
QUICK = tones.QUICK | {"train.evaluations": 1, "train.epochs": 10, "llm.lr": 1e-2, "decode.tokens_per_second": 0.1}
WORDS = list(tones.PITCHES)


def with_every_target(row):
    word = row["text"]
    place = WORDS.index(word)
    labels = {"label": word, "labels": WORDS[place::2][1:] + ["go"] * (place % 2), "score": 2 * place}
    return (
        row
        | labels
        | {
            "translation": ["yes", "no", "go", "stop"][place],
            "target_lang": "English",
            "alarm": "yes" if word == "four" else "no",
        }
    )


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    """Every file that the guides name, in tones."""
    folder, every = tmp_path_factory.mktemp("guides"), []
    for seed, (name, size) in enumerate({"train": 48, "dev": 12, "test": 12, "general": 4}.items()):
        rows = [with_every_target(each.row) for each in read_examples(tones.write_set(folder, name, size, seed))]
        write_json_lines(folder / f"{name}.json", rows)
        questions = [row | {"context": "go", "answers": [row["text"]]} for row in rows]
        questions += [row | {"context": "stop", "answers": ["no"]} for row in rows[::4]]
        write_json_lines(folder / f"questions-{name}.json", [row | {"id": at} for at, row in enumerate(questions)])
        every += [row | {"lang": None} for row in rows if name != "general"]
    write_json_lines(folder / "all.json", every)
    rng, long = np.random.default_rng(0), []
    for index, words in enumerate((["one", "two", "four", "one"], ["one", "two", "three", "one"], ["two"])):
        write_audio(folder / f"audio/long-{index}.flac", tones.speak(words, rng, 0.5))
        long.append({"audio_filepath": f"audio/long-{index}.flac", "alarm": "yes" if "four" in words else "no"})
    write_json_lines(folder / "long.json", long)
    return folder


@pytest.fixture(scope="session")
def short_whisper(tmp_path_factory):
    """A random decoder could not find a word in 30 s of padding, nor learn an end of text that is the padding's id."""
    sizes = {"d_model": 48, "layers": 1, "attention_heads": 1, "ffn_dim": 96}
    return save_whisper(tmp_path_factory.mktemp("short"), sizes, max_source_positions=50, pad_token_id=0)


@pytest.fixture(scope="session")
def follow(folder, short_whisper, tiny_llm):
    """Run a guide's commands once, with tiny models in place of the published ones. Returns their exit statuses."""

    def run(line):
        program, *words = shlex.split(line)
        assert program == "eartune"
        words = [str(short_whisper if "openai/" in word else tiny_llm if "SmolLM" in word else word) for word in words]
        if words[0] == "finetune":
            words += [part for key, value in QUICK.items() for part in ("--set", f"{key}={value}")]
        return build_app()(words, standalone_mode=False) or 0

    @functools.cache
    def follow(guide):
        blocks = re.findall(r"```sh\n(.*?)```", (GUIDES / f"{guide}.md").read_text("utf-8"), re.DOTALL)
        with contextlib.chdir(folder):
            return [run(line) for line in "".join(blocks).replace("\\\n", "").splitlines()]

    return follow
