"""A number for each recording."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from eartune.core.errors import EartuneError
from eartune.core.records import Example
from eartune.metrics.correlation import regression_metrics
from eartune.metrics.curves import scatter
from eartune.metrics.power import smallest_change_in_correlation
from eartune.tasks.cells import as_number
from eartune.tasks.task import Measurement, Row, Task
from eartune.text.normalizers import get_normalizer

# Squares of larger numbers overflow. A model that loops on a digit writes them.
_LARGEST = 1e100
_NUMBER = r"(?<![\w.])[-+]?(?:\d+(?:[.,]\d+)*|\.\d+)(?:[eE][-+]?\d+)?"
_SCALE = rf"(?:out of|/)\s*{_NUMBER}|scale (?:of|from) {_NUMBER}\s*(?:to|-)\s*\d+|(?<=\d)/\d+"


class Regression(Task):
    name = "regression"
    usual_fields = ("score", "value", "label")
    metric_names = ("pearson", "spearman", "mae")
    answer_form = "Reply with the number alone, in digits."
    published_gain = "Pearson 0.217 to 0.678 on one benchmark (speechocean762 pronunciation scores)"
    acoustic = True

    def default_prompt(self, examples: Sequence[Example]) -> str:
        values = list(map(self.example_reference, examples))
        scale = f" from {self.write(min(values))} to {self.write(max(values))}" if values else ""
        return f"Rate the audio. Answer with one number{scale}."

    def parse(self, value: Any) -> float:
        number = as_number(value)
        if abs(number) > _LARGEST:
            raise EartuneError(f"{value!r:.60} is too large to be a target. The limit is {_LARGEST:g}.")
        return number

    def smallest_change(self, targets: Sequence[str], metric: str, units: int) -> tuple[str, dict[float, float | None]]:
        levels = (0.9, 0.7, 0.4)
        return "correlation", {level: smallest_change_in_correlation(level, len(targets), units) for level in levels}

    def write(self, reference: float) -> str:
        return np.format_float_positional(reference, trim="-")

    def measure(self, references: list[float], outputs: list[str], rows: Sequence[Row]) -> Measurement:
        expected, given = np.array(references), np.array(list(map(cache(read_number), outputs)))
        unparsed = np.isnan(given)
        warnings = []
        if unparsed.any():
            # Dropping these rows would reward a model for answering only the easy ones.
            given[unparsed] = 0.0 if unparsed.all() else np.median(given[~unparsed])
            warnings.append(
                f"{unparsed.sum()} of {len(rows)} outputs do not hold exactly one number, such as "
                f"{outputs[unparsed.argmax()]!r:.40}. They are scored as {given[unparsed][0]:g}."
            )
        if not np.ptp(given):
            warnings.append("Every output is the same number, so the correlations are given as 0.")
        misses = np.abs(expected - given)
        details = {"unparsed_rate": float(100 * unparsed.mean()), "scatter": scatter(expected, given)}
        metrics = regression_metrics(expected, given)
        return Measurement(metrics, "absolute_error", misses, misses, {"numbers": "1"}, details, warnings)


def read_number(output: str) -> float:
    """The one number in an output, in digits or English words, apart from a scale ("out of 10"). Otherwise NaN."""
    text = output.lower().replace("−", "-")
    if not re.search(r"\d", text):
        text = re.sub(r"\bone\b", "1", get_normalizer("english")(re.sub(r"\boh?\b", "", text)))
    try:
        (number,) = {as_number(found) for found in re.findall(_NUMBER, re.sub(_SCALE, " ", text))}
    except (ValueError, EartuneError):
        return np.nan
    return number if abs(number) <= _LARGEST else np.nan
