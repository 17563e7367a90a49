"""The few lines that a run ends with in the terminal."""

from collections import Counter

from eartune.data.problems import count_of
from eartune.reporting import advice
from eartune.results import wording
from eartune.results.report import Report
from eartune.results.types import Score
from eartune.results.wording import SPLIT_TITLES, SplitResult

_SYNTHETIC = ", synthetic speech"


def describe_run(report: Report) -> str:
    comparisons = wording.comparisons(report)
    lines = [f"{wording.headline(report)}. {report['verdict']['summary']}", ""]
    for comparison in comparisons:
        lines += _comparison_lines(comparison, wording.baseline_name(report))
    split = report["verdict"]["basis"]
    if (probe := report["probe"]) and (score := probe[split]):
        caveat = _SYNTHETIC if wording.is_synthetic(report, split) else ""
        lines.append(f"Probe  {wording.metric_name(score['metric'])} {_score(score)} on {split}{caveat}")
        lines.append(f"{'':<6} {probe_note(report)}")
    lines += wording.vocabulary_lines(report)
    if not report["guard"]:
        lines.append("Guard  not measured")
    if rival := report["rival"]:
        caveat = _SYNTHETIC if wording.is_synthetic(report, rival["split"]) else ""
        metric = wording.metric_name(rival["score"]["metric"])
        lines.append(f"Rival  {metric} {_score(rival['score'])} for {rival['model']} on {rival['split']}{caveat}")
    statuses = Counter(check["status"] for check in report["checks"])
    lines += ["", f"{statuses['passed']} of {count_of(statuses.total(), 'check')} passed. {_time(report)}"]
    lines += [
        f"{check['status'].capitalize()}: {check['name']}. {check['detail']}"
        for check in report["checks"]
        if check["status"] != "passed"
    ]
    lines += [f"Warning on {each.split}: {warning}" for each in comparisons for warning in each.change["warnings"]]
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


def _comparison_lines(comparison: SplitResult, baseline_name: str) -> list[str]:
    change, metric = comparison.change, comparison.change["tuned"]["metric"]
    verdict = wording.qualified(change["verdict"], comparison.synthetic).lower()
    return [
        f"{SPLIT_TITLES[comparison.split]:<6} {wording.metric_name(metric)}: {baseline_name} "
        f"{_score(change['baseline'])}, tuned {_score(change['tuned'])}{_SYNTHETIC if comparison.synthetic else ''}",
        f"{'':<6} {verdict}: {wording.figure(change['absolute'], metric, '+')} "
        f"[{wording.span(change['interval'], metric, '+')}], relative {wording.relative_change(change['relative'])}, "
        f"{wording.p_value(change['p_value'])}, {count_of(change['tuned']['rows'], 'row')}",
    ]


def _score(score: Score) -> str:
    return f"{wording.figure(score['value'], score['metric'])} [{wording.span(score['interval'], score['metric'])}]"


def _time(report: Report) -> str:
    timing = report["timing"]
    cost = "" if timing["cost"] is None else f", at a cost of {timing['cost']:.2f}"
    return f"The run took {wording.duration(timing['total_seconds'])} on {timing['device']}{cost}."
