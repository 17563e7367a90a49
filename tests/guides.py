"""The guides in docs/, and data for every task that they cover."""

import contextlib
import re
import shlex
from pathlib import Path

import numpy as np
import tones

from eartune.audio.decode import write_audio
from eartune.cli.main import build_app
from eartune.core.files import write_json_lines
from eartune.data.read import read_examples

GUIDES = Path(__file__).parents[1] / "docs/guides"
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


def write_files(folder):
    """Every file that the guides name, in tones."""
    every = []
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


def follow(guide, folder, whisper, llm):
    """Run a guide's commands in `folder`, with tiny models for the published ones. Returns their exit statuses."""

    # At the higher rate, whether it learns to read the question turns on the CPU's rounding.
    settings = QUICK | ({"llm.lr": 5e-3} if guide == "qa" else {})

    def run(line):
        program, *words = shlex.split(line)
        assert program == "eartune"
        words = [str(whisper if "openai/" in word else llm if "SmolLM" in word else word) for word in words]
        if words[0] == "finetune":
            words += [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]
        return build_app()(words, standalone_mode=False) or 0

    blocks = re.findall(r"```sh\n(.*?)```", (GUIDES / f"{guide}.md").read_text("utf-8"), re.DOTALL)
    with contextlib.chdir(folder):
        return [run(line) for line in "".join(blocks).replace("\\\n", "").splitlines()]
