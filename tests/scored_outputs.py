"""Made-up outputs, and short ways to score and save them."""

import shutil

import numpy as np
import pytest

from eartune.core.files import write_json_lines
from eartune.results.score import score_rows
from eartune.tasks.registry import get_task

needs_sctk = pytest.mark.skipif(not shutil.which("sctk"), reason="NIST's sctk is missing; on Debian, apt install sctk")


def scored(references, outputs, task="asr", **options):
    """Score parallel lists of references and outputs."""
    scorer = get_task(task, **options)
    pairs = zip(references, outputs, strict=True)
    return score_rows(scorer, [{scorer.target_field: said, "pred_text": heard} for said, heard in pairs])


def saved(path, rows):
    write_json_lines(path, rows)
    return path


def noisy_systems(rows, systems):
    """References, and systems that each get about one word in six wrong."""
    random = np.random.default_rng(0)
    vocabulary = [f"w{number}" for number in range(40)]

    def mishear(word):
        other = random.choice(vocabulary)
        return ([word], [other], [], [word, other])[random.choice(4, p=[0.84, 0.08, 0.04, 0.04])]

    references = [random.choice(vocabulary, random.integers(3, 15)).tolist() for _ in range(rows)]
    heard = [[" ".join(w for word in text for w in mishear(word)) for text in references] for _ in range(systems)]
    return [" ".join(text) for text in references], heard
