"""The seam between tasks and whatever decodes."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from eartune.core.records import Prediction, Request


class Engine(Protocol):
    def generate(self, requests: Sequence[Request]) -> Iterator[Prediction]:
        """Yield one prediction for each request, in the order in which they finish."""
        ...
