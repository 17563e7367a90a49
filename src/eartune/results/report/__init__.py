"""A run's `report.json`, as a terminal summary and as one self-contained page."""

from eartune.results.report.page import write_html
from eartune.results.report.summary import summarize

FORMAT_VERSION = 1

__all__ = ["FORMAT_VERSION", "summarize", "write_html"]
