import pytest

from eartune.reporting import charts


def test_a_long_curve_is_thinned_without_changing_its_shape():
    points = charts.curve([step, 2 * step] for step in range(100_000))
    assert 100 < len(points) < 300
    assert all(value == pytest.approx(2 * step) for step, value in points)
