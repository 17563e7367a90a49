import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from eartune.core.errors import UsageError
from eartune.data.blend import blend_indices, parse_weighted


@given(st.lists(st.integers(1, 40), min_size=1, max_size=4), st.integers(), st.integers(0, 5))
def test_without_weights_every_row_comes_once(sizes, seed, epoch):
    assert sorted(blend_indices(sizes, [None] * len(sizes), seed, epoch)) == list(range(sum(sizes)))


def test_weights_hold_in_each_epoch_and_no_row_is_starved():
    epochs = [blend_indices([90, 10], [0.3, None], 0, epoch) for epoch in range(3)]
    assert [np.count_nonzero(epoch < 90) for epoch in epochs] == [30, 30, 30]
    assert np.bincount(np.concatenate(epochs)).tolist() == [1] * 90 + [21] * 10
    assert 5 < np.count_nonzero(epochs[0][:50] < 90) < 25
    with pytest.raises(UsageError, match="Give every set a weight"):
        blend_indices([90, 10], [2, None], 0, 0)


def test_weights_in_names():
    assert parse_weighted("a.json:0.6") == ("a.json", 0.6)
    assert parse_weighted("hf://owner/name/train") == ("hf://owner/name/train", None)
    assert parse_weighted("C:\\a.json") == ("C:\\a.json", None)
    for weight in ("0", "-1", "nan", "inf", "0,6"):
        with pytest.raises(UsageError, match="above 0"):
            parse_weighted(f"{__file__}:{weight}")
