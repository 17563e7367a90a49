"""The command `verify`."""

from typing import Annotated, Any

import typer

import eartune
from eartune.cli.command import ASKING, READING, Model, Output, arguments, command
from eartune.data.problems import count_of

_DIFFERENCES_SHOWN = 10
_VERDICTS = {
    "same": "Passed: the target answers as the model does.",
    "different": "Failed: the target's answers are not the model's.",
    "base": "ALARM: the target answers as the base model. The tuned weights are not being served.",
    "inconclusive": "Inconclusive: the base writes the same as the model on all of these clips. Give harder ones.",
}


@command(*READING, *ASKING)
def verify(
    model: Model,
    target: Annotated[str, typer.Option(help="An OpenAI-compatible URL, or an export to start vLLM or llama.cpp on.")],
    data: Annotated[str, typer.Option(help="Labelled recordings.")],
    base: Annotated[str | None, typer.Option(help="The model before tuning. Default: the run's own base.")] = None,
    rows: Annotated[int, typer.Option(help="How many rows to draw from the data.")] = 200,
    min_agreement: Annotated[float, typer.Option(help="The percentage of hypotheses that must be the same.")] = 98.0,
    api_key_env: Annotated[str | None, typer.Option(help="The environment variable with the target's key.")] = None,
    **options: Any,
) -> Output:
    """Check that a runtime answers as the tuned model does, and not as its base."""
    result = eartune.verify(**arguments(locals()))
    return Output(result, _describe(result), failed=not result["passed"])


def _describe(result: dict[str, Any]) -> str:
    from eartune.reporting.terminal import finish, shorten
    from eartune.results import wording

    metric, differences = result["builtin"]["metric"], result["differences"]
    own, served = (wording.figure(result[side]["value"], metric) for side in ("builtin", "served"))
    lines = [
        _VERDICTS[result["verdict"]],
        f"{result['rows'] - len(differences)} of {result['rows']} hypotheses are the same "
        f"({result['agreement']:.1f}%; {result['min_agreement']:g}% passes).",
        f"{wording.metric_name(metric)}: {own} built-in, {served} on the target.",
    ]
    if (base := result["base"]) and base["telling_rows"]:
        telling = count_of(base["telling_rows"], "row")
        lines.append(
            f"On {telling} where base and model differ, the target is like the base on {base['served_like_base']}."
        )
    for row in differences[:_DIFFERENCES_SHOWN]:
        lines += ["", row["id"], f"  built-in  {shorten(row['builtin'])}", f"  target    {shorten(row['served'])}"]
    if len(differences) > _DIFFERENCES_SHOWN:
        lines += ["", f"--json lists all {len(differences)}."]
    return finish(lines, result["builtin"]["signature"], result["warnings"])
