import pytest
import torch
from torch.nn import functional as F

from eartune.models.layers import audio_attention


@pytest.mark.parametrize(("queries", "masked", "scale"), [(1, False, 1), (700, True, None), (700, False, 0.2)])
def test_plain_products_give_the_fused_kernels_values_and_gradients(monkeypatch, queries, masked, scale):
    monkeypatch.setattr(audio_attention, "_products_are_faster", lambda: True)
    torch.manual_seed(0)
    rounded = [(torch.randn(2, 2, count, 16) / 2).bfloat16().requires_grad_() for count in (queries, 900, 900)]
    exact = [each.detach().float().requires_grad_() for each in rounded]
    mask = torch.randn(2, 1, 1, 900).bfloat16().masked_fill(torch.arange(900) > 600, -torch.inf) if masked else None
    found = audio_attention.attend_to_frames(*rounded, mask, scale)
    expected = F.scaled_dot_product_attention(*exact, mask.float() if masked else None, scale=scale)
    weights = torch.randn_like(expected)
    for output in (found, expected):
        (output * weights).sum().backward()
    for own, right in [(found, expected), *((a.grad, b.grad) for a, b in zip(rounded, exact, strict=True))]:
        assert (own - right).norm() < 0.02 * right.norm()
