"""Whether a device computes a convolution and a matrix product, and gets them right."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch.nn import functional as F

from eartune.models.device import Compute

# Relative error. A GPU's float32 convolution rounds to TF32.
_TOLERANCES = {torch.float32: 2e-3, torch.bfloat16: 2e-2}


def check_arithmetic(compute: Compute) -> Iterator[tuple[bool, str]]:
    """The reference is NumPy's, in float64, so it shares no kernel with what is checked."""
    shapes = ((2, 80, 100), (192, 80, 3), (128, 256), (256, 192))
    signal, kernel, left, right = (np.random.default_rng(seed).normal(size=s) for seed, s in enumerate(shapes))
    convolved = np.einsum("bctk,ock->bot", sliding_window_view(signal, 3, axis=2), kernel, optimize=True)
    for name, operation, inputs, expected in (
        ("convolution", F.conv1d, (signal, kernel), convolved),
        ("matrix product", torch.matmul, (left, right), left @ right),
    ):
        what = f"A {compute.precision} {name} on {compute.device}"
        try:
            first, second = (torch.tensor(each, dtype=compute.dtype, device=compute.device) for each in inputs)
            found = operation(first, second)
            error = np.linalg.norm(found.float().cpu().numpy() - expected) / np.linalg.norm(expected)
        except RuntimeError as failure:
            yield False, f"{what} failed ({str(failure).splitlines()[0]}). Install torch again, to match the driver."
            continue
        if error <= _TOLERANCES[compute.dtype]:
            yield True, f"{what} is right to {error:.0e}."
        else:
            yield False, f"{what} is wrong by {error:.0e}. Install torch again, or use another device."
