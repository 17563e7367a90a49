"""What the `conventions` verbs find, as plain text."""

from typing import Any

from eartune.data.problems import count_of
from eartune.reporting.terminal import finish, shorten, table


def describe_inferred(found: dict[str, Any]) -> str:
    lines = [f"{count_of(found['rows'], 'row')} in {found['file']}", ""]
    for name, aspect in found["aspects"].items():
        lines.append(f"{name:<12} {aspect['style'] or ('unclear' if aspect['examples'] else 'not shown')}")
        for style, example in aspect["examples"].items():
            lines.append(f"{'':<14} {style}, in {count_of(aspect['rows'][style], 'row')}: {shorten(example)}")
    return finish([*lines, "", f"Prompt: {found['prompt']}"], None, [])


def describe_conflicts(comparison: dict[str, Any]) -> str:
    lines = []
    for each in comparison["conflicts"]:
        lines.append(f"{each['aspect']}: the source has {each['source']}, and the target {each['target']}.")
        if each["rows"]:
            lines.append(f"  Against it: {count_of(each['rows'], 'row')}, such as: {shorten(each['example'])}")
        lines.append("  `conventions render` rewrites this." if each["fixable"] else "  This cannot be restored.")
    shown = ", ".join(comparison["target"]["convention"]) or "nothing clearly"
    return finish(lines or [f"The source does not conflict with the target, which shows {shown}."], None, [])


def describe_rendered(result: dict[str, Any]) -> str:
    lines = [f"Wrote {count_of(result['rows'], 'row')} from {result['source_rows']:,} to {result['file']}."]
    for name, styles in result["stated"].items():
        lines.append(f"{name:<12} {', '.join(f'{style} {rows:,}' for style, rows in styles.items())}")
    lines += ["", "Give finetune this as --prompt, to ask for the target's convention:", result["prompt"]]
    return finish(lines, None, result["warnings"])


def describe_followed(result: dict[str, Any]) -> str:
    share = f"{result['followed']:,} of {count_of(result['rows'], 'row')} ({result['percent']:.1f}%)"
    by_style = table("stated", result["styles"], ("rows", "followed", "percent"))
    return finish([f"{share} follow the convention in their prompt.", *by_style], None, [])
