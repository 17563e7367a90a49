"""What `inspect`, `doctor`, `cache`, `export` and `verify` find, as plain text."""

from typing import Any

from rich.filesize import decimal

from eartune.data.problems import count_of
from eartune.reporting.terminal import finish, shorten
from eartune.results import wording

_DIFFERENCES_SHOWN = 10
_VERDICTS = {
    "same": "Passed: the target answers as the model does.",
    "different": "Failed: the target's answers are not the model's.",
    "base": "ALARM: the target answers as the base model. The tuned weights are not being served.",
    "inconclusive": "Inconclusive: the base writes the same as the model on all of these clips. Give harder ones.",
}


def describe_machine(result: dict[str, Any]) -> str:
    lines = [", ".join(f"{name} {version or '(not installed)'}" for name, version in result["versions"].items()), ""]
    lines += [f"{each['device']:8} {each['name']}, {decimal(each['memory_bytes'])}" for each in result["devices"]]
    lines += ["", *(f"{check['status']:8} {check['detail']}" for check in result["checks"])]
    return "\n".join(lines)


def describe_cache(result: dict[str, Any]) -> str:
    lines = [f"{name:9} {decimal(each['bytes']):>9}  {each['holds']}" for name, each in result["caches"].items()]
    total = f"{decimal(result['bytes'])} in {result['folder']}"
    advice = " `eartune cache --clear` removes it." if result["bytes"] else ""
    return "\n".join([*lines, "", f"Removed {total}." if result["cleared"] else f"{total}.{advice}"])


def describe_export(result: dict[str, Any]) -> str:
    lines = [f"Wrote {result['out']} ({decimal(result['bytes'])}).", *map(_base_line, result.get("bases", ()))]
    if "peft" in result:
        lines.append("It loads in eartune and in PEFT." if result["peft"] else "It loads in eartune, not in PEFT.")
    if result["served"]:
        lines.append("Its README.md says how to serve it. Check it first with `eartune verify`.")
    return "\n".join(lines)


def describe_verification(result: dict[str, Any]) -> str:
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


def describe_inspection(result: dict[str, Any]) -> str:
    if "adapter" in result:
        bases = map(_base_line, result["adapter"]["bases"])
        return "\n".join([f"{result['model']}: an adapter. Inspect its base for the sizes.", *bases])
    lines = [f"{result['model']}: {result['family']}, {_size(result)}"]
    for name, part in result["parts"].items():
        lines.append(f"\n{name}: {_size(part)}")
        lines += ["  {count:5} x {pattern}  {dtype} {shape}".format(**each) for each in part["patterns"]]
        if candidates := part["lora_candidates"]:
            lines.append("  LoRA candidates: " + ", ".join(f"{layer} ({count})" for layer, count in candidates.items()))
    lines.append("\nCoverage")
    lines += [f"  {'passed' if each['holds'] else 'failed'}  {each['detail']}" for each in result["coverage"]]
    lines.append("\nMemory for training in bfloat16, before activations")
    for plan in result["training_memory"]:
        lines.append(f"  {decimal(plan['bytes']):>9}  {plan['settings']} ({plan['trained'] / 1e6:,.1f}M trained)")
    return "\n".join(lines)


def _size(sizes: dict[str, Any]) -> str:
    return f"{sizes['tensors']:,} tensors, {sizes['parameters']:,} parameters, {decimal(sizes['bytes'])}"


def _base_line(base: dict[str, Any]) -> str:
    return f"Base: {base['name']}" + (f" at {base['revision']}" if base["revision"] else "")
