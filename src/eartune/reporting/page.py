"""Render `report.html`: one file with no script, which loads nothing from anywhere."""

import base64
import hashlib
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from eartune.core.files import atomic
from eartune.data.problems import count_of
from eartune.reporting import charts, pictures
from eartune.reporting.excerpts import excerpts
from eartune.reporting.summary import probe_note
from eartune.results import wording
from eartune.results.report import Report
from eartune.runs.run import Run
from eartune.tasks.registry import TASKS

_PACKAGE = "eartune.reporting"
_TONES = {
    "better": "good",
    "no measurable change": "",
    "worse": "bad",
    "passed": "good",
    "warning": "caution",
    "failed": "bad",
}


def write_html(run: Run, report: Report) -> None:
    environment = Environment(
        loader=PackageLoader(_PACKAGE), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    style = files(_PACKAGE).joinpath("templates/style.css").read_text(encoding="utf-8")
    page = environment.get_template("report.html.j2").render(
        report=report,
        run_name=run.folder.resolve().name,
        comparisons=wording.comparisons(report),
        excerpts=excerpts(run, report),
        aligned=TASKS[report["task"]].transcribes,
        style=style,
        style_digest=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        titles=wording.SPLIT_TITLES,
        tones=_TONES,
        wording=wording,
        charts=charts,
        pictures=pictures,
        probe_note=probe_note(report),
        zip=zip,
        count_of=count_of,
    )
    with atomic(run.page) as scratch:
        scratch.write_text(page, encoding="utf-8")
