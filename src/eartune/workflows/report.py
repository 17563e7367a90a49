"""Rebuild a finished run's page from its `report.json`."""

from pathlib import Path

from jinja2 import UndefinedError

from eartune.core.errors import EartuneError
from eartune.core.files import StrPath
from eartune.reporting.page import rewrite_html
from eartune.results.report import Report
from eartune.runs.run import Run


def report(run: StrPath) -> Report:
    """Rewrite RUN/report.html, unless that would make it poorer, and return the content of RUN/report.json."""
    folder = Run(Path(run))
    if not folder.report_file.is_file():
        raise EartuneError(
            "There is no report.json here. Give the --out folder of a finished run; "
            "if the run was interrupted, repeat its command to finish it.",
            run,
        )
    content = folder.report()
    try:
        rewrite_html(folder, content)
    except (KeyError, TypeError, UndefinedError) as error:
        fix = "Restore it from a copy, or delete it and repeat the finetune command."
        raise EartuneError(f"A field is missing or malformed ({error}). {fix}", folder.report_file) from error
    return content
