import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from eartune.models.layers.attention import Segments


@given(st.lists(st.integers(1, 90), min_size=1, max_size=12), st.booleans(), st.sampled_from([None, 5]))
def test_segment_attention_equals_each_segment_alone(lengths, causal, window):
    torch.manual_seed(0)
    window = window if causal else None
    query, key, value = (torch.randn(sum(lengths), heads, 8) for heads in (4, 2, 2))
    keys = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    found = Segments(lengths, keys, causal, query.device).attend(None, query, key, value, None, window)
    for own in keys:
        behind = torch.tensor(own[:, None] - own)
        visible = (behind >= 0) & (behind < (window or 1000)) if causal else torch.ones_like(behind).bool()
        scores = torch.einsum("qhd,khd->hqk", query[own], key[own].repeat_interleave(2, 1)) / 8**0.5
        weights = scores.masked_fill(~visible, -torch.inf).softmax(-1)
        expected = torch.einsum("hqk,khd->qhd", weights, value[own].repeat_interleave(2, 1))
        torch.testing.assert_close(found[own], expected, rtol=1e-4, atol=1e-5)
