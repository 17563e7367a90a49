"""One function for each verb of `eartune conventions`. Each returns what its `--json` prints."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import StrPath
from eartune.core.progress import track
from eartune.core.records import TRANSCRIBE, Example
from eartune.data.blend import seeded
from eartune.data.columns import Columns
from eartune.data.read import read_examples
from eartune.data.texts import read_texts
from eartune.data.write import claim_manifest, save_manifest
from eartune.results.predictions import without_answer
from eartune.results.reading import read_predictions
from eartune.tasks.registry import get_task
from eartune.tasks.task import Row, for_each_row, output_of
from eartune.text.conventions import convention as rules
from eartune.text.conventions.convention import ASPECTS, Convention, Line

MAX_COPIES = 16
_DRAWS_FOR_COPY = 4


def conventions_infer(
    source: StrPath,
    *,
    styles: Mapping[str, str] | None = None,
    only: Sequence[str] = (),
    prompt: str | None = None,
    language: str | None = None,
    columns: Columns | None = None,
) -> dict[str, Any]:
    """How the source's text is written, and the prompt that asks for the same.

    `styles` sets aspects by hand, and `only` leaves all other aspects out of the convention.
    """
    chosen = rules.validated(styles or {})
    rules.validated({name: next(iter(ASPECTS[name].styles)) if name in ASPECTS else "" for name in only})
    lines = [Line(text, rules.is_english(own or language)) for text, own in read_texts(source, columns)]
    aspects = rules.infer(lines)
    found = {name: style for name, style in rules.prevailing(aspects).items() if name in (only or ASPECTS)}
    convention = rules.validated(found | chosen)
    stated = rules.state(TRANSCRIBE if prompt is None else prompt, convention)
    return {"file": str(source), "rows": len(lines), "aspects": aspects, "convention": convention, "prompt": stated}


def conventions_compare(source: StrPath, target: StrPath, *, language: str | None = None) -> dict[str, Any]:
    """Where training on `source` would teach another style than the references in `target` have."""
    ours, theirs = (conventions_infer(each, language=language) for each in (source, target))
    conflicts = []
    for name, wanted in theirs["convention"].items():
        rows = ours["aspects"][name]["rows"]
        against = sum(count for style, count in rows.items() if style != wanted)
        if ours["convention"].get(name) != wanted and (against or name in ours["convention"]):
            example = next((text for style, text in ours["aspects"][name]["examples"].items() if style != wanted), None)
            found = {"source": ours["convention"].get(name, "mixed"), "target": wanted, "rows": against}
            conflicts.append({"aspect": name, **found, "example": example, "fixable": _teaches(ours, name, wanted)})
    return {"source": ours, "target": theirs, "conflicts": conflicts}


def conventions_render(
    source: StrPath,
    out: StrPath,
    *,
    like: StrPath | None = None,
    styles: Mapping[str, str] | None = None,
    only: Sequence[str] = (),
    copies: int = 2,
    prompt: str | None = None,
    language: str | None = None,
    seed: int = 0,
    columns: Columns | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write each row with its label in up to `copies` conventions, each stated in the row's prompt.

    The first is the target's: that of `like`, or else the source's own. The result's `prompt` asks for it.
    """
    if not 1 <= copies <= MAX_COPIES:
        raise UsageError(f"--copies must be from 1 to {MAX_COPIES}, not {copies}.")
    claim_manifest(out, overwrite, inputs=[source, like or source])
    asking: dict[str, Any] = {"styles": styles, "only": only, "prompt": prompt, "language": language}
    own = conventions_infer(source, columns=columns, **asking)
    aim = conventions_infer(like, **asking) if like else own
    if not (target := aim["convention"]):
        raise EartuneError("this text shows no clear convention. Name one, as in --style numbers=digits.", aim["file"])
    choices = {name: [style for style in ASPECTS[name].styles if _teaches(own, name, style)] for name in target}
    reachable = {name: style if style in choices[name] else choices[name][0] for name, style in target.items()}

    examples, rendered, chance = read_examples(source, columns), [], seeded(seed)
    for example in track(examples, "Rendering", len(examples)):
        line, asked = _line_of(example, target, language), example.prompt or (TRANSCRIBE if prompt is None else prompt)
        for number, (text, stated) in enumerate(_versions(line, reachable, choices, copies, chance), 1):
            changed = {"id": f"{example.id}-style{number}", "text": text, "context": rules.state(asked, stated)}
            row = without_answer(example.row) | changed | {"original_text": line.text, "convention": stated}
            rendered.append(replace(example, id=changed["id"], row=row))
    warnings = [
        f"No row can teach {name}={style}, which the source lacks and cannot regain. Blend in text that has it."
        for name, style in target.items()
        if style not in choices[name]
    ]
    taught = Counter((name, style) for example in rendered for name, style in example.row["convention"].items())
    counts = {name: {style: taught[name, style] for style in ASPECTS[name].styles} for name in target}
    summary = {"source_rows": len(examples), "convention": target, "prompt": aim["prompt"], "stated": counts}
    return save_manifest(out, rendered) | summary | {"warnings": warnings}


def conventions_check(predictions: StrPath, *, columns: Columns | None = None) -> dict[str, Any]:
    """How often outputs follow the convention in their prompt, whatever they misheard.

    The rows are those that `render` wrote. A row counts for an aspect when its reference shows that aspect.
    """
    task = get_task("asr")
    file = read_predictions(predictions, task, columns)

    def judge(row: Row) -> dict[tuple[str, str], bool]:
        if not isinstance(stated := row.get("convention"), dict):
            raise EartuneError("The row states no convention. Decode a file that `conventions render` wrote.")
        return {
            (name, style): ASPECTS[name].shown_by(output_of(row)) == {style}
            for name, style in rules.validated(stated).items()
            if style in ASPECTS[name].shown_by(task.reference(row))
        }

    with file.located():
        judged = [verdicts for verdicts in for_each_row(judge, file.rows) if verdicts]
    if not judged:
        raise EartuneError(
            "no reference shows an aspect that its prompt states, so there is nothing to check.", predictions
        )
    by_style = {
        "=".join(key): _tally([verdicts[key] for verdicts in judged if key in verdicts])
        for key in sorted({key for verdicts in judged for key in verdicts})
    }
    return _tally([all(verdicts.values()) for verdicts in judged]) | {"styles": by_style}


def _tally(followed: list[bool]) -> dict[str, Any]:
    return {"rows": len(followed), "followed": sum(followed), "percent": 100 * sum(followed) / len(followed)}


def _teaches(inferred: dict[str, Any], name: str, style: str) -> bool:
    found = inferred["aspects"][name]
    return style != ASPECTS[name].lossy or (found["rows"][style] > 0 and found["style"] in (None, style))


def _line_of(example: Example, target: Convention, language: str | None) -> Line:
    problem = None
    if example.text is None:
        problem = "the row has no text. Fill it in, or name its column with --column text=COLUMN."
    elif "convention" in example.row:
        problem = "the row has a `convention`, so it is rendered already. Give the original file."
    elif not (example.language or language) and any(ASPECTS[name].english_only for name in target):
        problem = (
            "numbers, units and suffixes are rewritten in English only, and the row has no `lang`. Give --language."
        )
    if problem:
        raise EartuneError(problem, example.file, example.line)
    return Line(example.text or "", rules.is_english(example.language or language))


def _versions(
    line: Line, target: Convention, choices: dict[str, list[str]], copies: int, chance: np.random.Generator
) -> list[tuple[str, Convention]]:
    """Labels that differ from each other. A label that no convention changes comes once, under any of them."""
    text, stated = rules.render(line, target)
    versions, latest = {text: stated}, stated
    for _ in range(_DRAWS_FOR_COPY * (copies - 1)):
        # A draw changes at least one aspect, or half of them would repeat the target.
        drawn = {name: styles[chance.integers(len(styles))] for name, styles in choices.items()}
        if drawn == target and (varied := [name for name, styles in choices.items() if len(styles) > 1]):
            name = varied[chance.integers(len(varied))]
            drawn[name] = choices[name][choices[name].index(target[name]) - 1]
        text, latest = rules.render(line, drawn)
        versions.setdefault(text, latest)
        if len(versions) == copies:
            break
    return [(text, latest)] if len(versions) == 1 and chance.integers(2) else list(versions.items())
