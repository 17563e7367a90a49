import shutil

import numpy as np
import pytest

from eartune.core.files import write_json_lines
from eartune.results.score import score_rows
from eartune.tasks.registry import get_task


@pytest.fixture
def scored():
    """Score parallel lists of references and outputs."""

    def score(references, outputs, task="asr", **options):
        scorer = get_task(task, **options)
        pairs = zip(references, outputs, strict=True)
        return score_rows(scorer, [{scorer.target_field: said, "pred_text": heard} for said, heard in pairs])

    return score


@pytest.fixture
def saved(tmp_path):
    def save(name, rows):
        write_json_lines(tmp_path / name, rows)
        return tmp_path / name

    return save


@pytest.fixture
def noisy_systems():
    """References, and systems that each get about one word in six wrong."""

    def make(rows, systems):
        random = np.random.default_rng(0)
        vocabulary = [f"w{number}" for number in range(40)]

        def encode(word):
            other = random.choice(vocabulary)
            return ([word], [other], [], [word, other])[random.choice(4, p=[0.84, 0.08, 0.04, 0.04])]

        references = [random.choice(vocabulary, random.integers(3, 15)).tolist() for _ in range(rows)]
        heard = [[" ".join(w for word in text for w in encode(word)) for text in references] for _ in range(systems)]
        return [" ".join(text) for text in references], heard

    return make


@pytest.fixture
def sctk():
    if not shutil.which("sctk"):
        pytest.skip("NIST's sctk is not installed; on Debian, apt install sctk")
