from collections import Counter
from types import SimpleNamespace

import pytest

from eartune.models.token_row import TokenRow
from eartune.training.anchor import Anchor, AnchorRow

MODEL = SimpleNamespace(processor=SimpleNamespace(cost=lambda row: len(row.inputs)))
ROWS = [AnchorRow(TokenRow([0] * (3 + 5 * index), (1,), [1] * (1 + index % 4)), None, None) for index in range(12)]
TOTAL = sum(len(each.row.inputs) for each in ROWS)


@pytest.mark.parametrize("steps", [2, 7, 200])
def test_steps_of_any_size_take_each_row_once_a_turn_and_weigh_the_same_in_all(steps):
    anchor = Anchor(MODEL, ROWS, (3 * TOTAL - 0.5) / steps, weight=2.0, seed=0)
    taken = [sample for step in range(steps) for sample in anchor.samples(step)]
    assert Counter((each.epoch, each.example) for each in taken) == {(t, at): 1 for t in range(3) for at in range(12)}
    positions = sum(len(ROWS[each.example].row.target) for each in taken)
    assert positions * anchor.position_weight / steps == pytest.approx(2.0, rel=1e-3)
    assert all(each.anchors and not each.rows for each in taken)


def test_a_steps_rows_depend_on_its_number_and_the_seed_alone():
    first, again, other = (Anchor(MODEL, ROWS, 150, 1.0, seed) for seed in (0, 0, 1))
    assert [first.samples(step) for step in range(6)][-1] == again.samples(5) != other.samples(5)
