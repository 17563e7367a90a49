import numpy as np
import pytest

from eartune.results import settling
from eartune.results.compare import compare_rows
from eartune.tasks.registry import get_task

# For the baseline and the tuned model: fixed, broken, wrong in both and right in both.
OUTPUTS = [("b", "a"), ("a", "b"), ("b", "b"), ("a", "a")]


def compared(kinds):
    sides = ([{"label": "a", "pred_text": OUTPUTS[kind][side]} for kind in kinds] for side in (0, 1))
    return compare_rows(get_task("classification"), *sides)


@pytest.mark.parametrize("counts", [(8, 3, 6, 23), (4, 0, 1, 25)])
def test_a_test_of_the_size_that_is_asked_for_settles_it_and_a_third_of_that_does_not(counts):
    rng, small = np.random.default_rng(0), np.repeat(range(4), counts)
    change = compared(small)
    assert settling.is_too_small(change)
    _, rows, _ = settling.to_settle(change)

    def settled(size):
        return np.mean([compared(rng.choice(small, size))["verdict"] == "better" for _ in range(30)])

    assert settled(rows // 3) < 0.55 < 0.75 < settled(rows)


def test_a_change_too_slight_to_matter_is_not_what_the_test_is_sized_for():
    size, _, _ = settling.to_settle(compared(np.repeat(range(4), (20, 19, 40, 121))))
    assert size == pytest.approx(0.1 * 30)
