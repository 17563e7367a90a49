"""The few lines that a run ends with in the terminal."""

from eartune.data.problems import count_of
from eartune.reporting import advice
from eartune.reporting.terminal import lost_word_lines, named_figure
from eartune.results import wording
from eartune.results.checks import Check
from eartune.results.remedies import ways_past_the_gate
from eartune.results.report import Kept, Report, Split
from eartune.results.score import origin_caveats
from eartune.results.types import Comparison
from eartune.runs.cautions import leading_change

_WIDTH = 116


def describe_run(report: Report, said: bool = False) -> str:
    """`said` means that the checks' warnings were printed as they were found, so they are only named."""
    verdict, split = report["verdict"], report["verdict"]["basis"]
    lines = [f"{verdict['headline']}. {verdict['summary']}", *(f"  - {text}" for text in verdict["cautions"]), ""]
    if ways := ways_forward(report):
        lines += [f"What to do. {wording.NEW_OUT}", *(f"  - {way}" for way in ways), ""]
    baseline = wording.baseline_name(report)
    scores = [
        line
        for scored, change in wording.comparisons(report).items()
        for line in _comparison_lines(report, scored, change, wording.SPLIT_TITLES[scored], baseline)
    ]
    lines += _rival_lines(report) + scores if report["model"]["baseline_untrained"] else scores + _rival_lines(report)
    if (probe := report["probe"]) and (score := probe[split]):
        lines.append(f"Probe  {named_figure(score['metric'], score)} on {split}{_caveat(report, split)}")
        lines.append(f"{'':<6} {probe_note(report)}")
    lines += wording.vocabulary_lines(report) + (_kept_lines(report["kept"]) if report["kept"] else [])
    lines += ["", *_check_lines(report["checks"], said), *_warning_lines(report)]
    return "\n".join([*lines, *advice.run_advice_lines(report), _time(report)])


def ways_forward(report: Report) -> list[str]:
    """Only a run in which every candidate lost something has any."""
    is_gated = report["verdict"]["refusal"] == wording.NOTHING_KEPT
    return [way.sentence for way in ways_past_the_gate(report)] if is_gated else []


def _kept_lines(kept: Kept) -> list[str]:
    """A line breaks only between measures."""
    lines = [f"Kept   base to tuned, on {wording.kept_audio(kept)}"]
    for outcome in ("lost", "kept", "not judged"):
        own = [wording.kept_movement(each) for each in kept["measures"] if wording.kept_outcome(each) == outcome]
        lines += [f"{'':<6} {outcome}: {text}" for text in own[:1]]
        for text in own[1:]:
            lines[-1] += ","
            if len(lines[-1]) + len(text) + 2 > _WIDTH:
                lines.append(" " * (8 + len(outcome)))
            lines[-1] += f" {text}"
    return lines


def _rival_lines(report: Report) -> list[str]:
    if not (rival := report["rival"]):
        return []
    split, score = rival["split"], rival["score"]
    if rival["change"]:
        return _comparison_lines(report, split, rival["change"], "Rival", f"on {split}, {rival['model']}")
    return [f"Rival  {named_figure(score['metric'], score)} for {rival['model']} on {split}{_caveat(report, split)}"]


def _check_lines(checks: list[Check], said: bool) -> list[str]:
    problems = [check for check in checks if check["status"] != "passed"]
    passed = f"{len(checks) - len(problems)} of {count_of(len(checks), 'check')} passed."
    if said and problems:
        return [f"{passed} The report has the others: {', '.join(dict.fromkeys(each['name'] for each in problems))}."]
    return [passed, *(f"{each['status'].capitalize()}: {each['name']}. {each['detail']}" for each in problems)]


def _warning_lines(report: Report) -> list[str]:
    """Those of the comparison that the verdict rests on. The page has the other sets'."""
    if not (change := leading_change(report)):
        return []
    said = {*report["verdict"]["cautions"], *origin_caveats(change["tuned"])}
    return [f"Warning on {report['verdict']['basis']}: {text}" for text in change["warnings"] if text not in said]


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


def _comparison_lines(report: Report, split: Split, change: Comparison, title: str, other: str) -> list[str]:
    metric = change["tuned"]["metric"]
    before, after = (
        wording.estimate(score["value"], score["interval"], metric) for score in (change["baseline"], change["tuned"])
    )
    verdict = wording.qualified(change["verdict"], wording.is_synthetic(report, split)).lower()
    return [
        f"{title:<6} {wording.metric_name(metric)}: {other} {before}, tuned {after}{_caveat(report, split)}",
        f"{'':<6} {verdict}: {wording.estimate(change['absolute'], change['interval'], metric, '+')}, "
        f"relative {wording.relative_change(change['relative'])}, {wording.p_value(change['p_value'])}, "
        f"{count_of(change['tuned']['rows'], 'row')}",
        *(f"{'':<6} {line}" for line in lost_word_lines(change) if change is leading_change(report)),
    ]


def _caveat(report: Report, split: Split) -> str:
    return ", synthetic speech" if wording.is_synthetic(report, split) else ""


def _time(report: Report) -> str:
    timing = report["timing"]
    cost = "" if timing["cost"] is None else f", at a cost of {timing['cost']:.2f}"
    return f"The run took {wording.duration(timing['total_seconds'])} on {timing['device']}{cost}."
