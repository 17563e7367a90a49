"""Render `report.html`: one file with no script, which loads nothing from anywhere."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from eartune.core.files import atomic
from eartune.core.progress import warn
from eartune.data.problems import count_of
from eartune.reporting import charts, pictures
from eartune.reporting.excerpts import excerpts
from eartune.reporting.summary import probe_note, ways_forward
from eartune.results import wording
from eartune.results.report import Report
from eartune.results.settling import leaning
from eartune.runs.cautions import is_tolerated
from eartune.runs.run import Run
from eartune.tasks.registry import TASKS

_PACKAGE = "eartune.reporting"
_TONES = {
    "better": "good",
    "no measurable change": "neutral",
    "may be worse": "caution",
    "worse, within its limit": "caution",
    "worse": "bad",
    "kept": "good",
    "not judged": "neutral",
    "lost": "bad",
    "passed": "good",
    "warning": "caution",
    "failed": "bad",
}
# What a page takes from the predictions and the recordings, and so cannot have again once they are gone.
_NOT_IN_REPORT = re.compile(rb'src="data:audio/[^"]*|<dt>Prompt</dt><dd dir="auto">[^<]*|hit the length cap</span>')


def write_html(run: Run, report: Report) -> None:
    _save(run, _render(run, report))


def rewrite_html(run: Run, report: Report) -> None:
    """As `write_html`, unless the page that is there holds something that a new one would lack."""
    page, old = _render(run, report), run.page.read_bytes() if run.page.is_file() else b""
    if set(_NOT_IN_REPORT.findall(old)) <= set(_NOT_IN_REPORT.findall(page)):
        _save(run, page)
    else:
        warn(
            f"{run.page} is kept as it is. It holds clips or prompts that a new page would lack, since recordings or "
            "predictions have moved or changed. Put them back, or delete the page to have it written without them."
        )


def _save(run: Run, page: bytes) -> None:
    with atomic(run.page) as scratch:
        scratch.write_bytes(page)


def _figure(value: float | None, metric: str) -> str:
    return wording.figure(value, metric) + ("" if value is None else wording.unit(metric))


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(_PACKAGE), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template("report.html.j2")


def _render(run: Run, report: Report) -> bytes:
    style = files(_PACKAGE).joinpath("templates/style.css").read_text(encoding="utf-8")
    comparisons, untrained = wording.comparisons(report), report["model"]["baseline_untrained"]
    page = _template().render(
        report=report,
        run_name=run.folder.resolve().name,
        comparisons=comparisons,
        # What an untrained connector had right was luck.
        lost_words={split: None if untrained else change.get("lost_words") for split, change in comparisons.items()},
        excerpts=excerpts(run, report),
        aligned=any(TASKS[change["tuned"]["task"]].transcribes for change in comparisons.values()),
        style=style,
        style_digest=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        titles=wording.SPLIT_TITLES,
        tones=_TONES,
        wording=wording,
        figure=_figure,
        leaning=leaning,
        charts=charts,
        pictures=pictures,
        probe_note=probe_note(report),
        ways_forward=ways_forward(report),
        guard_is_tolerated=is_tolerated(report),
        zip=zip,
        count_of=count_of,
    )
    # A file's name need not be UTF-8.
    return page.encode(errors="backslashreplace")
