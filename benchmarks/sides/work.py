"""What both sides of a comparison are given."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from eartune.audio.decode import count_samples
from eartune.core.errors import EartuneError
from eartune.core.records import SAMPLE_RATE, Example
from eartune.data.read import read_examples
from eartune.decoding.generation import SPARE_TOKENS
from eartune.models.device import Compute, pick_compute
from eartune.recipe.load import load_recipe
from eartune.recipe.schema import Recipe

LANGUAGE = "en"


@dataclass(frozen=True)
class Work:
    """`model` is a model's folder, or those of an encoder and an LLM. `settings` are for eartune alone."""

    examples: list[Example]
    samples: list[int]
    model: tuple[Path, ...]
    device: str
    epochs: int
    tokens_per_second: float
    settings: dict[str, Any]
    scratch: Path
    # For `generate`.
    batch_rows: int = 16

    @property
    def compute(self) -> Compute:
        return pick_compute(self.device, self.recipe().dtype)

    @property
    def caps(self) -> list[int]:
        """The most tokens in each row's answer, by eartune's rule."""
        return [SPARE_TOKENS + math.ceil(self.tokens_per_second * count / SAMPLE_RATE) for count in self.samples]

    @property
    def loader_workers(self) -> int:
        """Beside a GPU there are idle cores to compute features on. On a CPU, workers would only take the loop's."""
        return 8 if self.device.startswith("cuda") else 0

    @property
    def batch_sizes(self) -> list[int]:
        """Those that `generate` is tried at."""
        sizes = (4, 8, 16, 32) if self.device == "cpu" else (32, 64, 128, 256)
        return sorted({min(size, len(self.examples)) for size in sizes})

    def with_exact_window(self) -> "Work":
        return replace(self, settings=self.settings | {"encoder.window": "padded"})

    def recipe(self, settings: dict[str, Any] | None = None) -> Recipe:
        return load_recipe(None, {"task": "asr", "language": LANGUAGE, "device": self.device}, settings, self.settings)


def sample_rows(data: Path, rows: int | None) -> tuple[list[Example], list[int]]:
    """Rows at even steps from the shortest to the longest, so that even a few have the whole set's mean length."""
    examples = read_examples(data)
    seconds = [each.row.get("duration") or count_samples(each.audio[0]) / SAMPLE_RATE for each in examples]
    by_length, rows = sorted(range(len(examples)), key=seconds.__getitem__), min(rows or len(examples), len(examples))
    chosen = [examples[at] for at in sorted(by_length[(2 * i + 1) * len(examples) // (2 * rows)] for i in range(rows))]
    if odd := next((each for each in chosen if each.text is None or len(each.audio) != 1), None):
        raise EartuneError("the benchmark takes rows of one clip and its text.", odd.file, odd.line)
    # Only eartune would follow a row's own prompt and language.
    bare = [replace(each, row={"text": each.text}) for each in chosen]
    return bare, [count_samples(each.audio[0]) for each in chosen]
