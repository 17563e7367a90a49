"""Recall of the names and terms that matter most in a transcript."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from eartune.metrics.metric import Metric, ratio
from eartune.text.normalizers import Normalizer
from eartune.text.scripts import mixed_tokens


def entity_recall(
    entities: Sequence[list[tuple[str, str]]], hypotheses: Sequence[str], normalize: Normalizer
) -> tuple[Metric, dict[str, Any]]:
    """`entities` holds each row's (text, class) pairs. One is found when all its tokens appear together, in order."""
    statistics = np.zeros((len(entities), 2))
    classes: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(2))
    for row, (listed, hypothesis) in enumerate(zip(entities, hypotheses, strict=True)):
        heard = _fenced(hypothesis) if listed else ""
        for (tokens, kind), count in Counter((_fenced(normalize(text)), kind) for text, kind in listed).items():
            if tokens:
                tally = min(count, heard.count(tokens)), count
                statistics[row] += tally
                classes[kind] += tally
    by_class = {
        kind: {"recall": float(100 * found / total), "found": int(found), "total": int(total)}
        for kind, (found, total) in sorted(classes.items())
    }
    return Metric("entity_recall", statistics, ratio(), trials=statistics[:, 1].sum()), by_class


def _fenced(text: str) -> str:
    return "".join(f" {token} " for token in mixed_tokens(text))
