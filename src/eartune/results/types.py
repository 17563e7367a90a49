"""Scores and comparisons, exactly as they are stored in JSON and returned to Python."""

from typing import Any, Literal, NotRequired, TypedDict

Outcome = Literal["better", "no measurable change", "worse"]


class Figure(TypedDict):
    value: float
    interval: list[float]


class Resampled(TypedDict):
    unit: str
    count: int


class Origins(TypedDict):
    synthetic: bool
    synthetic_rows: int
    model_labelled_rows: int


class Details(TypedDict, total=False):
    """The fields of a score that depend on its task."""

    unit: str
    substitutions: int
    deletions: int
    insertions: int
    reference_length: int
    entities: dict[str, dict[str, Any]]
    unparsed_rate: float
    label_scores: dict[str, float]
    classes: dict[str, dict[str, Any]]
    confusion: dict[str, dict[str, int]]
    breakdowns: dict[str, list[dict[str, Any]]]


class Score(Figure, Origins, Details):
    metric: str
    rows: int
    signature: str
    higher_is_better: bool
    task: str
    normalizer: str | None
    resampled: Resampled
    length_capped: int
    metrics: dict[str, Figure]
    warnings: list[str]


class RowChange(TypedDict):
    index: int
    id: str
    reference: str
    baseline: str
    tuned: str
    baseline_value: float
    tuned_value: float


class LostWord(TypedDict):
    word: str
    count: int
    mentions: int
    # Its commonest replacement, which is "" if that is nothing.
    became: str
    # The `index` of its first few rows.
    rows: list[int]


class LostWords(TypedDict):
    """Words that the baseline had right and the tuned model has not. `words` lists the worst hit."""

    count: int
    rows: int
    distinct: int
    words: list[LostWord]


class Comparison(TypedDict):
    baseline: Score
    tuned: Score
    verdict: Outcome
    synthetic: bool
    headline: str
    absolute: float
    relative: float | None
    interval: list[float]
    p_value: float
    identical: bool
    formatting_share: float | None
    warnings: list[str]
    row_metric: str
    # The first of the "worst", "improved" and "damaged" rows, and those that `lost_words` names, as "lost".
    rows: dict[str, list[RowChange]]
    # Earlier reports lack these. The first says how many rows each of the three ranked groups has in all.
    row_counts: NotRequired[dict[str, int]]
    lost_words: NotRequired[LostWords | None]
