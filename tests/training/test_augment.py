import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from eartune.recipe.schema import Augment
from eartune.training.augment import augment


@given(st.integers(1, 20_000), st.sampled_from([0.9, 1.0, 1.1]), st.integers(0, 99))
def test_augmented_audio_is_seeded_and_has_the_planned_length(length, speed, seed):
    samples, settings = (
        np.random.default_rng(0).normal(size=length).astype(np.float32),
        Augment(noise=True, specaugment=True),
    )
    first, second = (augment(samples, speed, settings, np.random.default_rng(seed)) for _ in range(2))
    assert len(first) == round(length / speed)
    assert torch.equal(first, second) and first.isfinite().all()
