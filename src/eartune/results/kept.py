"""Whether a tuned model still does what its base did, judged from both models' readings of the same general audio."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypedDict

import numpy as np
import regex

from eartune.results.report import Aspect, KeptMeasure
from eartune.text.align import align_tokens
from eartune.text.normalizers import get_normalizer
from eartune.text.scripts import mixed_tokens
from eartune.text.style import PUNCTUATION

Kind = Literal["general", "languages", "non_speech", "long", "own_long"]

# Errors are counted by stretches of the reference, none of which has more errors than tokens. One loop then cannot
# outweigh all else, and a long recording gives many pairs for the test.
_STRETCH = {"wer": 15, "cer": 60}
_STANDARD_ERRORS, _LEAST_POINTS = 2.0, 0.5
# A base with more errors than this has nothing to keep.
_USELESS = 75
# Against references that the base wrote, every change counts as an error.
_POINTS_FOR_MODEL_LABELS = 3.0
_DETECTION_POINTS, _DETECTION_CLIPS = 10, 3
_PUNCTUATION_SHARE, _SEGMENT_SHARE, _FEWEST_COUNTED = 0.8, 0.6, 10


class Reading(TypedDict):
    """`text` and `lang` are what is right, where that is known. Only a recording that was read in turn has segments."""

    kind: Kind
    text: str
    lang: str | None
    pred_text: str
    pred_lang: str | None
    segments: int | None


Pairs = Sequence[tuple[Reading, Reading]]


def judge(
    base: Sequence[Reading], tuned: Sequence[Reading], tolerance: float, model_labelled: bool
) -> list[KeptMeasure]:
    """`tolerance` is the share by which an error rate may rise."""

    def of(*kinds: Kind) -> Pairs:
        return [pair for pair in zip(base, tuned, strict=True) if pair[0]["kind"] in kinds]

    points = _POINTS_FOR_MODEL_LABELS if model_labelled else _LEAST_POINTS
    marks = [tuple(map(_marks, pair)) for pair in of("general", "long")]
    segments = [tuple(side["segments"] or 0 for side in pair) for pair in of("long")]
    return [
        *_errors("general speech", "wer", of("general"), tolerance, points),
        *_errors("other languages", "cer", of("languages"), tolerance, points),
        *_detection(of("general", "languages")),
        *_count("punctuation", "marks", marks, _PUNCTUATION_SHARE),
        *_non_speech(of("non_speech")),
        *_errors("long recordings", "wer", of("long"), tolerance, points),
        *_errors("dev clips joined", "wer", of("own_long"), tolerance, _LEAST_POINTS, useless=np.inf),
        *_count("timed segments", "segments", segments, _SEGMENT_SHARE),
    ]


def _errors(
    name: Aspect, metric: str, pairs: Pairs, tolerance: float, points: float, useless: float = _USELESS
) -> Iterator[KeptMeasure]:
    stretches = [np.hstack([_by_stretch(side, metric) for side in pair]) for pair in pairs]
    if not (counts := np.vstack([np.empty((0, 4)), *stretches])).size:
        return
    before, tokens, after, _ = counts.T
    baseline, tuned, chance = 100 * np.array([before.sum(), after.sum(), _spread(after - before)]) / tokens.sum()
    limit = baseline + max(tolerance * baseline, _STANDARD_ERRORS * chance, points)
    yield _measure(name, metric, baseline, tuned, None if baseline > useless else limit, len(pairs))


def _spread(changes: np.ndarray) -> float:
    """The standard error of their sum."""
    return float(changes.std() * len(changes) ** 0.5)


def _by_stretch(reading: Reading, metric: str) -> np.ndarray:
    """[stretches, 2]: errors, and tokens."""
    split = mixed_tokens if metric == "wer" else list
    said, heard = (split(get_normalizer()(reading[side])) for side in ("text", "pred_text"))
    if not said:
        return np.empty((0, 2))
    kinds = np.array([kind for kind, _, _ in align_tokens(said, heard)])
    stretch = (np.cumsum(kinds != "insert") - 1).clip(min=0) // _STRETCH[metric]
    errors, tokens = np.bincount(stretch, kinds != "equal"), np.bincount(stretch, kinds != "insert")
    return np.column_stack([np.minimum(errors, tokens), tokens])


def _detection(pairs: Pairs) -> Iterator[KeptMeasure]:
    if asked := [pair for pair in pairs if pair[0]["pred_lang"] and pair[0]["lang"]]:
        before, after = 100 * np.mean([[side["pred_lang"] == side["lang"] for side in pair] for pair in asked], axis=0)
        limit = max(0, before - max(_DETECTION_POINTS, 100 * _DETECTION_CLIPS / len(asked)))
        yield _measure("language detection", "accuracy", before, after, limit, len(asked), higher_is_better=True)


def _marks(reading: Reading) -> int:
    return len(regex.findall(PUNCTUATION, reading["pred_text"]))


def _count(name: Aspect, metric: str, counts: Sequence[tuple[int, ...]], share: float) -> Iterator[KeptMeasure]:
    before, after = (sum(pair[side] for pair in counts) for side in (0, 1))
    if before >= _FEWEST_COUNTED:
        yield _measure(name, metric, before, after, share * before, len(counts), higher_is_better=True)


def _non_speech(pairs: Pairs) -> Iterator[KeptMeasure]:
    if pairs:
        before, after = (sum(bool(regex.search(r"\w", pair[side]["pred_text"])) for pair in pairs) for side in (0, 1))
        yield _measure("silence", "clips with text", before, after, before + 1, len(pairs))


def _measure(
    name: Aspect,
    metric: str,
    before: float,
    after: float,
    limit: float | None,
    rows: int,
    higher_is_better: bool = False,
) -> KeptMeasure:
    lost = limit is not None and (after < limit if higher_is_better else after > limit)
    return KeptMeasure(
        name=name,
        metric=metric,
        higher_is_better=higher_is_better,
        baseline=float(before),
        tuned=float(after),
        limit=None if limit is None else float(limit),
        lost=bool(lost),
        rows=rows,
    )
