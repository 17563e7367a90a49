"""A run's report, exactly as it is stored in `report.json` and returned to Python."""

from typing import Any, Literal, NotRequired, TypedDict

from eartune.results.checks import Check
from eartune.results.types import Comparison, Outcome, Score

Split = Literal["dev", "test", "guard"]
Basis = Literal["dev", "test"]
Tone = Literal["good", "caution", "bad", "neutral"]
SPLITS: tuple[Split, ...] = ("dev", "test", "guard")


class Verdict(TypedDict):
    """`result` is against the baseline alone. `headline` and `tone` also carry the worst of the `cautions`."""

    result: Outcome
    headline: str
    tone: Tone
    cautions: list[str]
    basis: Basis
    synthetic: bool
    exported: bool
    # Why no model was exported, if none was.
    refusal: str | None
    summary: str


class TaskTraits(TypedDict):
    """The attributes of the run's `Task` that its verdict and advice depend on."""

    transcribes: bool
    running_text: bool


class Part(TypedDict):
    mode: str
    parameters: int
    trained: int


class ModelSummary(TypedDict):
    family: str
    baseline_untrained: bool
    parts: dict[str, Part]
    base: str


class Rival(TypedDict):
    """`change` has the rival as its baseline. A report from before that comparison was made has None."""

    model: str
    # Whether it is the Whisper that a composed model's encoder came from, which no one had to ask for.
    default: bool
    split: Basis
    score: Score
    change: Comparison | None


class ProbeResult(TypedDict):
    features: str
    penalty: float
    train_rows: int
    dev: Score
    test: Score | None
    seconds: NotRequired[float]


class Listening(TypedDict):
    """The mean token loss on dev with each row's own audio, and with another row's."""

    own_audio: float
    shuffled_audio: float
    clear_gap: bool


class Diagnosis(TypedDict):
    format_version: int
    summary: str
    cases: list[str]
    findings: list[dict[str, Any]]
    train: dict[str, Any] | None
    dev: dict[str, Any] | None
    listening: Listening | None
    silence: dict[str, dict[str, Any]]


Aspect = Literal[
    "general speech",
    "other languages",
    "language detection",
    "punctuation",
    "silence",
    "long recordings",
    "dev clips joined",
    "timed segments",
]


class KeptMeasure(TypedDict):
    """It is `lost` if `tuned` is beyond `limit`. With no limit, there was nothing to keep or it was given up."""

    name: Aspect
    metric: str
    higher_is_better: bool
    baseline: float
    tuned: float
    limit: float | None
    lost: bool
    rows: int


class Kept(TypedDict):
    """What the model still does on held-out general audio, of which there were so many `seconds`."""

    source: Literal["built-in", "keep"]
    synthetic: bool
    # Whether the base's own readings were the references.
    model_labelled: bool
    seconds: float
    specialized: bool
    measures: list[KeptMeasure]


class CurvePoint(TypedDict):
    """A checkpoint has a `step`. A mean of several has a `name` and a `description`."""

    step: NotRequired[int]
    name: NotRequired[str]
    description: NotRequired[str]
    dev: float
    guard: float | None
    selected: bool


class Curves(TypedDict):
    loss: list[tuple[int, float]]
    candidates: list[CurvePoint]
    blends: list[CurvePoint]


class SplitSummary(TypedDict):
    rows: int
    seconds: float
    speakers: int
    synthetic: bool
    real_rows: int
    synthetic_share: float
    model_labelled_share: float


class DataSummary(TypedDict):
    train: SplitSummary
    dev: SplitSummary
    test: SplitSummary | None
    guard: SplitSummary | None


class RunSettings(TypedDict):
    prompt: str | None
    language: str | None
    # The rows' languages that the model lacks, and the language that each ran as.
    stand_in_languages: NotRequired[dict[str, str]]
    normalizer: str | None
    decoder: dict[str, Any]
    recipe: dict[str, Any]


class Timing(TypedDict):
    train_seconds: float
    train_audio_seconds: float
    decode_seconds: float
    device: str
    devices: int
    peak_memory_gb: float
    total_seconds: float
    cost: float | None


class Workload(TypedDict):
    """What is known of a run before anything is timed."""

    rows: int
    hours: float
    parts: dict[str, Part]
    steps: int
    epochs: int
    tokens_per_step: int
    tokens_per_pack: int
    batching: str
    device: str
    devices: int
    engine: str
    disk_gb: float
    free_disk_gb: float


class Forecast(Workload):
    seconds: dict[str, float]
    train_seconds: float
    total_seconds: float
    guard_retry_seconds: float
    memory_gb: float
    cache_gb: float
    cost: float | None


class Results(TypedDict):
    """All that a run measured. Its verdict follows from this."""

    format_version: int
    eartune: str
    fingerprint: str
    task: str
    task_traits: TaskTraits
    model: ModelSummary
    dev: Comparison
    test: Comparison | None
    guard: Comparison | None
    kept: Kept | None
    rival: Rival | None
    probe: ProbeResult | None
    checks: list[Check]
    diagnosis: Diagnosis | None
    curves: Curves
    vocabulary: dict[str, Any] | None
    data: DataSummary
    settings: RunSettings
    timing: Timing
    prompts: dict[str, Any] | None
    plan: Forecast | None


class Report(Results):
    verdict: Verdict
