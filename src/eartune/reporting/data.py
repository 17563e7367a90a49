"""What the `data` verbs find and write, as plain text."""

from typing import Any

from eartune.data.problems import count_of, list_problems

_SHOWN = 8
_CHARACTERS_SHOWN = 100


def describe_written(result: dict[str, Any]) -> str:
    files = result["splits"].values() if "file" not in result else [result]
    lines = [f"Wrote {count_of(file['rows'], 'row')} to {file['file']}." for file in files]
    return "\n".join([*lines, *_remarks(result)])


def describe_check(summary: dict[str, Any]) -> str:
    durations = ", ".join(f"{name} {seconds:g}" for name, seconds in summary["durations"].items())
    length = _length(summary["seconds"])
    speakers = count_of(summary["speakers"], "speaker") if summary["speakers"] else "no speaker names"
    lines = [f"{count_of(summary['rows'], 'good row')}, {length}, {speakers}", f"seconds: {durations}"]
    for field, sizes in summary["groups"].items():
        if field == "split" and summary["splits"]:
            continue
        shown = [f"{value[:40] or '(none)'} {count:,}" for value, count in list(sizes.items())[:_SHOWN]]
        lines.append(
            f"{field}: {', '.join(shown)}" + (f" and {len(sizes) - _SHOWN} more" if len(sizes) > _SHOWN else "")
        )
    for name, size in summary["splits"].items():
        lines.append(f"split {name}: {count_of(size['rows'], 'row')}, {_length(size['seconds'])}")
    if summary["first_rows"]:
        lines += ["First rows, as they were understood:", *map(_describe_row, summary["first_rows"])]
    lines += _remarks(summary)
    if problems := [(problem["line"], problem["message"]) for problem in summary["problems"]]:
        lines += ["Bad rows:", *list_problems(problems)]
    return "\n".join(lines)


def _length(seconds: float) -> str:
    return f"{seconds / 3600:.2f} hours" if seconds >= 3600 else f"{seconds / 60:.1f} minutes"


def _describe_row(row: dict[str, Any]) -> str:
    """Values are quoted, so that spaces and control characters show."""
    audio = repr(row["audio"])
    if row["offset"] or row["duration"]:
        audio += f" from {row['offset']:g} s" + (f" for {row['duration']:g} s" if row["duration"] else "")
    if row["channel"] is not None:
        audio += f", channel {row['channel']}"
    fields = {name: row[name] for name in ("text", "target", "prompt", "language") if name in row}
    shown = (f"{name} {'none' if value is None else _quoted(value)}" for name, value in fields.items())
    split = f"{row['split']}, " if "split" in row else ""
    return f"  {split}line {row['line']}: {audio}\n    {', '.join(shown)}"


def _quoted(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= _CHARACTERS_SHOWN else f"{text[:_CHARACTERS_SHOWN]}..."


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
