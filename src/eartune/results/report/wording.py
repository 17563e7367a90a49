"""How the report's numbers and caveats read, so that the page and the terminal say the same."""

from dataclasses import dataclass
from typing import Any

SPLIT_TITLES = {"train": "Train", "test": "Test", "dev": "Dev", "guard": "Guard"}

_SMALL_SCALES = {"pearson", "spearman", "mae", "absolute_error"}
_LONGEST_ACRONYM = 4


@dataclass(frozen=True)
class Comparison:
    """One split's baseline and tuned scores."""

    split: str
    change: dict[str, Any]
    synthetic: bool


def comparisons(report: dict[str, Any]) -> list[Comparison]:
    """The splits that were scored. The first is the one that the verdict rests on."""
    splits = sorted(("test", "dev", "guard"), key=lambda split: split != report["verdict"]["basis"])
    return [Comparison(split, report[split], is_synthetic(report, split)) for split in splits if report[split]]


def is_synthetic(report: dict[str, Any], split: str) -> bool:
    return bool(report["data"][split] and report["data"][split]["synthetic"])


def headline(report: dict[str, Any]) -> str:
    verdict = report["verdict"]
    return verdict["result"].capitalize() + (" on synthetic speech" if is_synthetic(report, verdict["basis"]) else "")


def baseline_name(report: dict[str, Any]) -> str:
    return "untrained baseline" if report["model"]["baseline_untrained"] else "baseline"


def metric_name(metric: str) -> str:
    return metric.upper() if len(metric) <= _LONGEST_ACRONYM else metric.replace("_", " ").replace("f1", "F1")


def figure(value: float | None, metric: str, sign: str = "") -> str:
    """A score or, with the sign "+", a difference of scores. JSON holds an undefined one as null."""
    return "undefined" if value is None else f"{value:{sign}.{3 if metric in _SMALL_SCALES else 1}f}"


def span(interval: list[float], metric: str, sign: str = "") -> str:
    return " to ".join(figure(end, metric, sign) for end in interval)


def relative_change(percent: float | None) -> str:
    return "undefined" if percent is None else f"{percent:+.1f}%"


def p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
