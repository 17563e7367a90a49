import numpy as np
import pytest
from sklearn.metrics import roc_curve

from eartune.metrics.curves import det_curve


@pytest.mark.parametrize("count", [40, 4000])
def test_the_det_curve_lies_on_scikit_learns_roc(count):
    rng = np.random.default_rng(0)
    positive = rng.random(count) < 0.3
    scores = (rng.normal(size=count) + positive).round(3)
    alarms, hits, _ = roc_curve(positive, scores, drop_intermediate=False)
    curve = det_curve(positive, scores)
    assert (curve[0], curve[-1]) == ([100, 0], [0, 100]) and min(count, 150) <= len(curve) <= 300
    exact = 100 * np.column_stack([alarms, 1 - hits])
    assert all(np.abs(exact - point).sum(axis=1).min() < 2e-3 for point in curve)
