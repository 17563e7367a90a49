"""Scores, comparisons and votes as plain text."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from eartune.core.errors import printable
from eartune.data.problems import count_of
from eartune.reporting.pictures import output_labels
from eartune.results import wording
from eartune.results.types import Comparison, Figure, Score

_ROWS_SHOWN = 3
_WIDEST_TEXT, _WIDEST_TABLE = 100, 2000
_MOST_LABELS_IN_MATRIX = 12
_EDITS = ("substitution", "deletion", "insertion")
_UNIT_NOUNS = {"word": "word", "character": "character", "mixed": "mixed token"}


def describe_score(score: Score) -> str:
    metric = score["metric"]
    lines = [f"{named_figure(metric, score)}  {_basis(score)}"]
    if "unit" in score:
        errors = ", ".join(map(count_of, (score["substitutions"], score["deletions"], score["insertions"]), _EDITS))
        lines.append(f"{errors} in {count_of(score['reference_length'], _UNIT_NOUNS[score['unit']])}")
    lines += [named_figure(name, figure) for name, figure in score["metrics"].items() if name != metric]
    if "unparsed_rate" in score:
        lines.append(f"unparsed {score['unparsed_rate']:.1f}")
    if scored := score.get("label_scores"):
        lines.append(wording.agreement(scored))
    if "entities" in score:
        lines += table("entity", score["entities"], ("total", "found", "recall"))
    if "classes" in score:
        lines += table("label", score["classes"], ("rows", "precision", "recall", "f1"))
    if 0 < len(confusion := score.get("confusion", {})) <= _MOST_LABELS_IN_MATRIX:
        lines += table("reference \\ output", confusion, output_labels(confusion))
    for field, groups in score.get("breakdowns", {}).items():
        cells = {
            each["group"]: {"rows": each["rows"], metric: wording.figure(each["value"], metric)} for each in groups
        }
        lines += table(field, cells, ("rows", metric))
    return finish(lines, score["signature"], score["warnings"])


def describe_change(change: Comparison) -> str:
    tuned = change["tuned"]
    metric = tuned["metric"]
    relative = "" if change["relative"] is None else f", {wording.relative_change(change['relative'])} relative"
    lines = [
        change["headline"],
        f"baseline  {named_figure(metric, change['baseline'])}",
        f"tuned     {named_figure(metric, tuned)}",
        f"change    {wording.estimate(change['absolute'], change['interval'], metric, '+')}"
        f"{relative}, {wording.p_value(change['p_value'])}  {_basis(tuned)}",
    ]
    if change["formatting_share"] is not None:
        lines.append(f"formatting makes up {change['formatting_share']:.0%} of the gain")
    lines += lost_word_lines(change)
    for kind in ("improved", "damaged"):
        for row in change["rows"][kind][:_ROWS_SHOWN]:
            figures = f"{row['baseline_value']:.1f} to {row['tuned_value']:.1f}"
            lines += ["", f"{kind.capitalize()}: {row['id']} ({wording.metric_name(change['row_metric'])} {figures})"]
            lines += [f"  {side:<10}{shorten(row[side])}" for side in ("reference", "baseline", "tuned")]
    return finish(lines, tuned["signature"], change["warnings"])


def lost_word_lines(change: Comparison) -> list[str]:
    if not ((lost := change.get("lost_words")) and lost["count"]):
        return []
    worst = "; ".join(
        f'"{shorten(each["word"])}" in {each["count"]:,} of {count_of(each["mentions"], "mention")}'
        + (f', as "{shorten(each["became"])}"' if each["became"] else "")
        for each in lost["words"][:_ROWS_SHOWN]
    )
    return [printable(f"lost {count_of(lost['count'], 'word')} that the baseline had right: {worst}")]


def describe_average(average: dict[str, Any]) -> str:
    lines = [f"Wrote {average['description']} to {average['out']}."]
    warnings = list(average["warnings"])
    for split in ("dev", "guard"):
        if change := average[split]:
            metric = change["tuned"]["metric"]
            lines += [
                "",
                f"{wording.SPLIT_TITLES[split]}: {change['headline'].lower()}  {_basis(change['tuned'])}",
                f"the run's model  {named_figure(metric, change['baseline'])}",
                f"this one         {named_figure(metric, change['tuned'])}",
            ]
            warnings += change["warnings"]
    return finish(lines, None, list(dict.fromkeys(warnings)))


def describe_ensemble(vote: dict[str, Any]) -> str:
    cost = vote["cost"]
    lines = [f"Wrote {count_of(vote['rows'], 'row')} to {vote['out']}."]
    for system in vote["systems"] if vote["score"] else ():
        best = "  (the best single model, on these rows)" if system == vote["best_single"] else ""
        figure = named_figure(system["score"]["metric"], system["score"])
        lines.append(f"{figure}  {system['model']} at speed {system['speed']:g}{best}")
    if score := vote["score"]:
        lines.append(f"{named_figure(score['metric'], score)}  the vote  {_basis(score)}")
        lines.append(f"{vote['change']['headline']}, against the best single model.")
    whole, single = wording.duration(cost["seconds"]), wording.duration(cost["single_seconds"])
    lines.append(f"The vote costs {cost['decodes']} decodes and {whole}, where one model takes {single}.")
    return finish(lines, score and score["signature"], vote["warnings"])


def describe_vote(vote: dict[str, Any]) -> str:
    scored = [(system["file"], system["score"]) for system in vote["systems"]] + [("the vote", vote["score"])]
    lines = [f"Wrote {count_of(vote['rows'], 'row')} to {vote['out']}, at the cost of {len(scored) - 1} decodes."]
    lines += [f"{named_figure(score['metric'], score)}  {name}" for name, score in scored if score]
    return finish(lines, vote["score"] and vote["score"]["signature"], vote["warnings"])


def named_figure(metric: str, figure: Figure) -> str:
    return f"{wording.metric_name(metric)} {wording.estimate(figure['value'], figure['interval'], metric)}"


def _basis(score: Score) -> str:
    units = count_of(score["resampled"]["count"], score["resampled"]["unit"])
    speech = ", synthetic speech" if score["synthetic"] else ""
    return f"({count_of(score['rows'], 'row')}{speech}; 95% interval over {units})"


def table(title: str, entries: Mapping[str, Mapping[str, Any]], columns: Sequence[str]) -> list[str]:
    """Cells are `Text`, so that brackets in a user's label are not read as markup."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    grid = Table(
        Column(Text(printable(title))),
        *(Column(Text(printable(name)), justify="right") for name in columns),
        box=None,
        pad_edge=False,
    )
    for name, entry in entries.items():
        values = (entry.get(column, 0) for column in columns)
        cells = [shorten(name), *(f"{value:.1f}" if isinstance(value, float) else str(value) for value in values)]
        grid.add_row(*(Text(printable(cell)) for cell in cells))
    Console(file=(rendered := io.StringIO()), width=_WIDEST_TABLE, color_system=None, force_jupyter=False).print(grid)
    return ["", *rendered.getvalue().splitlines()]


def shorten(text: str) -> str:
    return text if len(text) <= _WIDEST_TEXT else f"{text[:_WIDEST_TEXT]}..."


def finish(lines: list[str], signature: str | None, warnings: list[str]) -> str:
    lines = [*lines, "", *([signature] if signature else []), *(f"Warning: {warning}" for warning in warnings)]
    return "\n".join(map(printable, lines)).rstrip()


def describe_probe(result: dict[str, Any]) -> str:
    titles = {"dev": "Dev, which chose the probe and so flatters it", "test": "Test"}
    parts = [f"{title}\n{describe_score(result[split])}" for split, title in titles.items() if result[split]]
    chosen = f"{result['features']} features, penalty {result['penalty']:g}, {result['train_rows']:,} rows"
    return "\n\n".join([*parts, f"Probe: {result['out']} ({chosen})"])
