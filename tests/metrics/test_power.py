import numpy as np

from eartune.metrics.power import smallest_change_in_rate
from eartune.results.compare import compare_rows
from eartune.tasks.registry import get_task


def test_the_smallest_change_is_one_that_compare_mostly_finds():
    rng, task, rows = np.random.default_rng(0), get_task("classification"), 300
    change = smallest_change_in_rate(30, rows, rows)

    def found(size):
        def system(error):
            outputs = np.where(rng.random(rows) < error / 100, "wrong", "right")
            return [{"label": "right", "pred_text": str(output)} for output in outputs]

        verdicts = [compare_rows(task, system(30 + size / 2), system(30 - size / 2))["verdict"] for _ in range(12)]
        return verdicts.count("better") / len(verdicts)

    assert found(change / 3) < 0.4 < 0.6 < found(change)
