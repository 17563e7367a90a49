"""The repeats of two sides as one row of the table."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from eartune.core.records import SAMPLE_RATE
from sides.stopwatch import Figures
from sides.trials import Rival, Trial
from sides.work import Work

HEADER = (
    "| work | against | rows | repeats | theirs | eartune | ratio (range) | bar | met | peak GB, theirs | eartune "
    "| tokens a second | real-time factor | utilisation | agreement |\n|---|---|--:|--:|--:|--:|--:|--:|---|"
    + "--:|" * 5
    + "---|"
)
Row = dict[str, Any]


def name_row(trial: Trial, rival: Rival, window: str | None = None) -> Row:
    """`window` is eartune's encoder window. It is named if the rival has one too."""
    work = "useful matmul work in a training step" if rival.name == "matmul" else trial.description
    if window and rival.pads:
        work += f", with the {'approximate' if is_approximate(window) else 'exact'} `{window}` window"
    return {"name": rival.name, "work": work, "window": window, "against": rival.description, "bar": rival.bar}


def is_approximate(window: str | None) -> bool:
    return window in ("memory", "true_length")


def measured(rival: Rival, work: Work, theirs: Sequence[Figures], ours: Sequence[Figures]) -> Row:
    """Tokens are those read in training and those written in decoding."""
    if rival.name == "matmul":
        unit, name, gain = "GFLOP/s", "gigaflops", lambda their, own: own / their
    else:
        unit, name, gain = "s", "seconds", lambda their, own: their / own
    ratio, first, seconds = gain(_median(theirs, name), _median(ours, name)), ours[0], _median(ours, "seconds")
    answers = first.get("answers")
    passes = work.epochs if answers is None else len(answers) / len(work.examples)
    return {
        "rows": len(work.examples),
        "unit": unit,
        "theirs": _median(theirs, name),
        "eartune": _median(ours, name),
        "set_up_seconds": _median(ours, "set_up_seconds") if unit == "s" and answers is None else None,
        "ratio": ratio,
        "ratios": [gain(their[name], own[name]) for their, own in zip(theirs, ours, strict=True)],
        "met": None if rival.bar is None else ratio >= rival.bar,
        "peak_gb": [max(each["peak_gb"] for each in side) for side in (theirs, ours)],
        "tokens_per_second": (first["tokens"] if answers is None else sum(map(len, answers))) / seconds,
        "real_time_factor": seconds / (passes * sum(work.samples) / SAMPLE_RATE),
        "utilisation": _median(ours, "utilisation"),
        "agreement": "" if rival.name == "matmul" else agreement(theirs[0], first),
        "repeats": {"theirs": list(map(_without_answers, theirs)), "eartune": list(map(_without_answers, ours))},
    }


def agreement(theirs: Figures, ours: Figures) -> str:
    if theirs["threads"] != ours["threads"]:
        return f"NOT ALIKE: {theirs['threads']} and {ours['threads']} threads"
    if "answers" in ours:
        same = sum(their == own for their, own in zip(theirs["answers"], ours["answers"], strict=True))
        tokens = " and ".join(f"{sum(map(len, side['answers'])):,}" for side in (theirs, ours))
        return f"{same} of {len(ours['answers'])} answers the same; {tokens} tokens"
    trained = f"the same {ours['trained'] / 1e6:.1f}M weights train"
    if theirs["trained"] != ours["trained"]:
        trained = f"NOT ALIKE: {theirs['trained']:,} and {ours['trained']:,} weights train"
    return f"{trained}; first loss {theirs['first_loss']:.3f} and {ours['first_loss']:.3f}"


def line(row: Row) -> str:
    if "not_run" in row:
        return f"| {row['work']} | {row['against']} |{' |' * 12} not run: {row['not_run']} |"
    as_ratio = ("{:.2f}x" if row["unit"] == "s" else "{:.0%}").format
    set_up = f", {row['set_up_seconds']:.1f} of them set-up" if row["set_up_seconds"] else ""
    cells = [
        *(row["work"], row["against"], row["rows"], len(row["ratios"])),
        f"{row['theirs']:,.1f} {row['unit']}",
        f"{row['eartune']:,.1f} {row['unit']}{set_up}",
        f"**{as_ratio(row['ratio'])}** ({as_ratio(min(row['ratios']))} to {as_ratio(max(row['ratios']))})",
        "" if row["bar"] is None else as_ratio(row["bar"]).replace(".00", ""),
        {True: "yes", False: "no", None: ""}[row["met"]],
        *(f"{peak:.2f}" for peak in row["peak_gb"]),
        f"{row['tokens_per_second']:,.0f}",
        f"{row['real_time_factor']:.3g}",
        "" if row["utilisation"] is None else f"{row['utilisation']:.0%}",
        row["agreement"],
    ]
    return f"| {' | '.join(map(str, cells))} |"


def _median(repeats: Sequence[Figures], name: str) -> Any:
    values = [each[name] for each in repeats]
    return None if None in values else median(values)


def _without_answers(figures: Figures) -> Figures:
    return {name: value for name, value in figures.items() if name != "answers"}
