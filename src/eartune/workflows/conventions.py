"""One function for each verb of `eartune conventions`. Each returns what its `--json` prints."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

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
from eartune.text.conventions.convention import ASPECTS, Line, followed, render_versions, styled_prompt, validated
from eartune.text.conventions.inference import conflicts, count_styles, teachable_styles
from eartune.text.spoken_words import is_english

_MOST_COPIES = 16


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
    chosen = validated(styles or {}, only)
    lines = [Line(text, is_english(own or language)) for text, own in read_texts(source, columns)]
    aspects = count_styles(lines)
    convention = validated({name: style for name in only or ASPECTS if (style := aspects[name]["style"])} | chosen)
    stated = styled_prompt(TRANSCRIBE if prompt is None else prompt, convention)
    return {"file": str(source), "rows": len(lines), "aspects": aspects, "convention": convention, "prompt": stated}


def conventions_compare(source: StrPath, target: StrPath, *, language: str | None = None) -> dict[str, Any]:
    """Where training on `source` would teach another style than the references in `target` have."""
    ours, theirs = (conventions_infer(each, language=language) for each in (source, target))
    return {"source": ours, "target": theirs, "conflicts": list(conflicts(ours, theirs))}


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
    if not 1 <= copies <= _MOST_COPIES:
        raise UsageError(f"--copies must be from 1 to {_MOST_COPIES}, not {copies}.")
    claim_manifest(out, overwrite, source, like)
    asking: dict[str, Any] = {"styles": styles, "only": only, "prompt": prompt, "language": language}
    own = conventions_infer(source, columns=columns, **asking)
    aim = conventions_infer(like, **asking) if like else own
    if not (target := aim["convention"]):
        raise EartuneError("this text shows no clear convention. Name one, as in --style numbers=digits.", aim["file"])
    choices = {name: teachable_styles(own, name) for name in target}
    reachable = {name: style if style in choices[name] else choices[name][0] for name, style in target.items()}

    examples = read_examples(source, columns)
    rng = seeded(seed)
    rendered = []
    for example in track(examples, "Rendering", len(examples)):
        line = _line_of(example, target, language)
        asked = example.prompt or (TRANSCRIBE if prompt is None else prompt)
        for number, (text, stated) in enumerate(render_versions(line, reachable, choices, copies, rng), 1):
            changed = {"id": f"{example.id}-style{number}", "text": text, "context": styled_prompt(asked, stated)}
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

    def check(row: Row) -> dict[str, bool]:
        if not isinstance(stated := row.get("convention"), dict):
            raise EartuneError("The row states no convention. Decode a file that `conventions render` wrote.")
        return followed(stated, task.reference(row), output_of(row))

    with file.located():
        rows = list(filter(None, for_each_row(check, file.rows)))
    if not rows:
        raise EartuneError(
            "no reference shows an aspect that its prompt states, so there is nothing to check.", predictions
        )
    by_style = {key: _tally([row[key] for row in rows if key in row]) for key in sorted(set().union(*rows))}
    return _tally([all(row.values()) for row in rows]) | {"styles": by_style}


def _tally(verdicts: list[bool]) -> dict[str, Any]:
    return {"rows": len(verdicts), "followed": sum(verdicts), "percent": 100 * sum(verdicts) / len(verdicts)}


def _line_of(example: Example, aspects: Iterable[str], language: str | None) -> Line:
    language = example.language or language
    if example.text is None:
        problem = "the row has no text. Fill it in, or name its column with --column text=COLUMN."
    elif "convention" in example.row:
        problem = "the row has a `convention`, so it is rendered already. Give the original file."
    elif not language and any(ASPECTS[name].english_only for name in aspects):
        problem = (
            "numbers, units and suffixes are rewritten in English only, and the row has no `lang`. Give --language."
        )
    else:
        return Line(example.text, is_english(language))
    raise EartuneError(problem, example.file, example.line)
