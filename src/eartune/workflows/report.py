"""Rebuild a finished run's page from its `report.json`."""

from pathlib import Path
from typing import Any

from jinja2 import UndefinedError

from eartune.core.errors import EartuneError
from eartune.core.files import StrPath, read_json
from eartune.results.report import FORMAT_VERSION, write_html

_RESTORE = "Restore it from a copy, or delete it and repeat the finetune command."


def report(run: StrPath) -> dict[str, Any]:
    """Rewrite RUN/report.html, and return the content of RUN/report.json."""
    path = Path(run) / "report.json"
    if not path.is_file():
        raise EartuneError(
            "There is no report.json here. Give the --out folder of a finished run; "
            "if the run was interrupted, repeat its command to finish it.",
            run,
        )
    try:
        content = read_json(path)
    except ValueError as error:
        raise EartuneError(f"This is not valid JSON ({error}). {_RESTORE}", path) from error
    version = content.get("format_version") if isinstance(content, dict) else None
    if version is None:
        raise EartuneError("This has no format_version, so eartune did not write it. Give a run's --out folder.", path)
    if version != FORMAT_VERSION:
        raise EartuneError(
            f"This report has format_version {version!r}, and this eartune reads {FORMAT_VERSION}. "
            "Use the version of eartune that wrote it.",
            path,
        )
    try:
        write_html(Path(run), content)
    except (KeyError, TypeError, UndefinedError) as error:
        raise EartuneError(f"A field is missing or malformed ({error}). {_RESTORE}", path) from error
    return content
