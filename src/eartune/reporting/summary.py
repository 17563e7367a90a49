"""The few lines that a run ends with in the terminal."""

from collections import Counter

from eartune.data.problems import count_of
from eartune.reporting import advice
from eartune.reporting.terminal import named_figure
from eartune.results import wording
from eartune.results.report import Report, Split
from eartune.results.types import Comparison


def describe_run(report: Report) -> str:
    comparisons = wording.comparisons(report)
    verdict = report["verdict"]
    lines = [f"{verdict['headline']}. {verdict['summary']}", *(f"  - {text}" for text in verdict["cautions"]), ""]
    for scored, change in comparisons.items():
        lines += _comparison_lines(report, scored, change)
    split = report["verdict"]["basis"]
    if (probe := report["probe"]) and (score := probe[split]):
        lines.append(f"Probe  {named_figure(score['metric'], score)} on {split}{_caveat(report, split)}")
        lines.append(f"{'':<6} {probe_note(report)}")
    lines += wording.vocabulary_lines(report)
    if not report["guard"]:
        lines.append("Guard  not measured")
    if rival := report["rival"]:
        figure = named_figure(rival["score"]["metric"], rival["score"])
        lines.append(f"Rival  {figure} for {rival['model']} on {rival['split']}{_caveat(report, rival['split'])}")
    statuses = Counter(check["status"] for check in report["checks"])
    lines += ["", f"{statuses['passed']} of {count_of(statuses.total(), 'check')} passed. {_time(report)}"]
    lines += [
        f"{check['status'].capitalize()}: {check['name']}. {check['detail']}"
        for check in report["checks"]
        if check["status"] != "passed"
    ]
    lines += [f"Warning on {name}: {text}" for name, change in comparisons.items() for text in change["warnings"]]
    return "\n".join(lines + advice.run_advice_lines(report))


def probe_note(report: Report) -> str | None:
    """What the probe is, and what to do if it is ahead on the split that the verdict rests on."""
    split = report["verdict"]["basis"]
    if not (report["probe"] and (probe := report["probe"][split]) and (change := report[split])):
        return None
    tuned = change["tuned"]
    note = "The probe is a linear classifier on the base's frozen encoder"
    if (probe["value"] - tuned["value"]) * (1 if tuned["higher_is_better"] else -1) <= 0:
        return f"{note}. It does not beat the fine-tune."
    return f"{note}. It scores better than the fine-tune here, and `eartune probe` fits one to keep."


def _comparison_lines(report: Report, split: Split, change: Comparison) -> list[str]:
    metric = change["tuned"]["metric"]
    before, after = (
        wording.estimate(score["value"], score["interval"], metric) for score in (change["baseline"], change["tuned"])
    )
    verdict = wording.qualified(change["verdict"], wording.is_synthetic(report, split)).lower()
    return [
        f"{wording.SPLIT_TITLES[split]:<6} {wording.metric_name(metric)}: {wording.baseline_name(report)} {before}, "
        f"tuned {after}{_caveat(report, split)}",
        f"{'':<6} {verdict}: {wording.estimate(change['absolute'], change['interval'], metric, '+')}, "
        f"relative {wording.relative_change(change['relative'])}, {wording.p_value(change['p_value'])}, "
        f"{count_of(change['tuned']['rows'], 'row')}",
    ]


def _caveat(report: Report, split: Split) -> str:
    return ", synthetic speech" if wording.is_synthetic(report, split) else ""


def _time(report: Report) -> str:
    timing = report["timing"]
    cost = "" if timing["cost"] is None else f", at a cost of {timing['cost']:.2f}"
    return f"The run took {wording.duration(timing['total_seconds'])} on {timing['device']}{cost}."
