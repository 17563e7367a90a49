"""What the `data` verbs find and write, as plain text."""

from typing import Any

from eartune.data.problems import count_of, list_problems

_SHOWN = 8


def describe_written(result: dict[str, Any]) -> str:
    files = result["splits"].values() if "splits" in result else [result]
    lines = [f"Wrote {count_of(file['rows'], 'row')} to {file['file']}." for file in files]
    return "\n".join([*lines, *_remarks(result)])


def describe_check(summary: dict[str, Any]) -> str:
    durations = ", ".join(f"{name} {seconds:g}" for name, seconds in summary["durations"].items())
    length = f"{summary['hours']:.2f} hours" if summary["hours"] >= 1 else f"{summary['seconds'] / 60:.1f} minutes"
    speakers = count_of(summary["speakers"], "speaker") if summary["speakers"] else "no speaker names"
    lines = [f"{count_of(summary['rows'], 'good row')}, {length}, {speakers}", f"seconds: {durations}"]
    for field, sizes in summary["groups"].items():
        shown = [f"{value[:40] or '(none)'} {count:,}" for value, count in list(sizes.items())[:_SHOWN]]
        lines.append(
            f"{field}: {', '.join(shown)}" + (f" and {len(sizes) - _SHOWN} more" if len(sizes) > _SHOWN else "")
        )
    lines += _remarks(summary)
    if problems := [(problem["line"], problem["message"]) for problem in summary["problems"]]:
        lines += ["Bad rows:", *list_problems(problems)]
    return "\n".join(lines)


def describe_leaks(found: dict[str, Any]) -> str:
    lines = []
    for kind, count in found["leaked_test_rows"].items():
        lines.append(f"{kind}: {count:,} of {count_of(found['test_rows'], 'test row')} also in train")
        shown = [leak for leak in found["leaks"] if leak["kind"] == kind][:_SHOWN]
        lines += [
            f"  test line {leak['test_line']}, train line {leak['train_line']}: {leak['detail']}" for leak in shown
        ]
    if found["leaked_test_rows"]["text"]:
        lines.append("Shared text is normal where the vocabulary is closed, as with digits, commands and labels.")
    if found["leaks"]:
        lines.append("--json lists every leak.")
    return "\n".join(lines)


def _remarks(result: dict[str, Any]) -> list[str]:
    return [*result.get("notes", ()), *(f"Warning: {warning}" for warning in result.get("warnings", ()))]
