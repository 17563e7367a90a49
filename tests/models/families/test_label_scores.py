from dataclasses import replace

import pytest
from running import recipe_with, request_for, tone
from label_speed import brute_force

from eartune.recipe.asking import make_engine
from eartune.tasks.registry import get_task

# One token, several, and one label that opens another.
LABELS = ("no", "one", "one two three", "Zürich")


def test_label_scores_equal_one_forward_for_each_label(model, tmp_path):
    requests = [request_for(tone(samples, samples % 3), tmp_path / f"{samples}.wav") for samples in (9_001, 5_000)]
    requests[1] = replace(requests[1], prompt="Transcribe the digit.")
    recipe = recipe_with({"labels": LABELS, "decode.tokens_per_second": 0.1})
    answers = {each.id: each for each in make_engine(model, recipe, get_task("classification")).generate(requests)}
    for request in requests:
        expected = dict(zip(LABELS, brute_force(model, request, LABELS), strict=True))
        assert answers[request.id].scores == pytest.approx(expected, abs=1e-4)
