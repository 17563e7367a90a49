"""Qwen3-Omni's thinker: Qwen3-ASR's kind of encoder and a mixture of experts."""

from typing import Any

import numpy as np
from torch import Tensor

from eartune.models.families.qwen2_5_omni import Thinker, ThinkerProcessor
from eartune.models.families.qwen3_asr import chunked_tokens


class Qwen3OmniProcessor(ThinkerProcessor):
    upstream_name = "Qwen3OmniMoeProcessor"

    def count_tokens(self, samples: int) -> int:
        return chunked_tokens(samples, self.config)

    def features(self, wave: np.ndarray, **options: Any) -> dict[str, Tensor]:
        return super().features(wave, padding=True, truncation=False)


class Qwen3Omni(Thinker):
    family = "qwen3_omni"
    upstream_name = "Qwen3OmniMoeThinkerForConditionalGeneration"
    processor_class = Qwen3OmniProcessor
    # A clip under a second is padded to the batch's longest chunk before convolutions that have no mask.
    masks_padding = False
