"""The user's files: sentences, terms and pronunciations."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from eartune.core.errors import EartuneError, UsageError, suggest
from eartune.core.files import StrPath, listed
from eartune.core.fingerprint import fingerprint
from eartune.data.columns import Columns, find_column, missing_column, plain
from eartune.data.fields import as_text
from eartune.data.formats.lines import Row, read_lines
from eartune.data.formats.timed import refuse_timed
from eartune.data.read import read_examples
from eartune.data.rows import read_rows
from eartune.text.normalizers import compose

Files = StrPath | Sequence[StrPath] | None

LIST_MARK = re.compile(r"^(?:[-*•]|\d+[.)])\s+")

_MOST_LINES = 1_000_000
_LONGEST_TERM = 100
_TABLES = {".csv", ".tsv", ".json", ".jsonl"}
_NOT_TEXT = {".xlsx", ".xls", ".ods", ".numbers", ".docx", ".doc", ".pdf", ".rtf"}
_USUAL_NAMES = {
    "text": ("text", "sentence", "transcript", "transcription"),
    "term": ("term", "name", "word", "phrase", "entity", "written", "text"),
    "spoken": ("spoken", "pronunciation", "say"),
    "class": ("class", "type", "category"),
}
# Other fields of a manifest's row describe its own recording, and would be false of a new one.
_KEPT_FIELDS = ("entities", "written_by", "context", "system_prompt", "label", "answers", "translation")


@dataclass(frozen=True)
class Sentence:
    text: str
    spoken: str = ""
    fields: dict[str, Any] = field(default_factory=dict)
    file: StrPath | None = None
    line: int | None = None


@dataclass(frozen=True)
class Term:
    """`columns` holds the rest of a catalogue's row, and the term itself under its own column's name."""

    text: str
    kind: str
    spoken: str = ""
    columns: dict[str, str] = field(default_factory=dict)


class Inputs:
    """The content of the files that each option names."""

    def __init__(
        self, texts: Files, terms: Files, examples: Files, exclude: Files, pronunciations: Files, columns: Columns
    ) -> None:
        for name in columns.keys() - _USUAL_NAMES.keys():
            raise UsageError(f"--column cannot fill {name!r}. {suggest(name, _USUAL_NAMES)}")
        self.sentences = [sentence for file in listed(texts) for sentence in _read_sentences(file, columns)]
        self.terms = [term for file in listed(terms) for term in _read_terms(file, columns)]
        self.examples = [text for source in listed(examples) for text in _read_any_texts(source)]
        self.exclude = [text for source in listed(exclude) for text in _read_any_texts(source)]
        self.pronunciations = {k: v for file in listed(pronunciations) for k, v in _read_pronunciations(file).items()}

    def fingerprints(self) -> dict[str, str]:
        """By option. Where a sentence came from is left out."""
        texts = [(each.text, each.spoken, each.fields) for each in self.sentences]
        others = ("terms", "examples", "exclude", "pronunciations")
        return {"texts": fingerprint(texts)} | {name: fingerprint(getattr(self, name)) for name in others}


class _NoColumnError(EartuneError):
    pass


def tidy(value: Any) -> str:
    """One space between words, and none of the invisible signs that pasted text brings."""
    text = "" if value is None else as_text(value)
    return " ".join(compose(text).translate(dict.fromkeys(map(ord, "\ufeff\u200b\u00ad"))).split())


def read_plain(path: StrPath) -> list[tuple[int, str]]:
    """Each line with its number, without blank lines, comments and the marks of a list."""
    lines, filled = [], list(_filled_lines(path))
    refuse_timed(path, [line for _, line in filled])
    for number, line in filled:
        if "\t" in line.strip():
            raise EartuneError("a tab makes this a table. Add a first line that names its columns.", path, number)
        lines.append((number, tidy(line)))
    is_list = len(lines) > 1 and all(LIST_MARK.match(text) for _, text in lines)
    return [(number, LIST_MARK.sub("", text)) for number, text in lines] if is_list else lines


def _read_sentences(path: StrPath, columns: Columns) -> Iterator[Sentence]:
    for line, found, row in _read(path, "text", columns):
        if found["text"]:
            kept = {name: row[name] for name in _KEPT_FIELDS if name in row}
            yield Sentence(found["text"], found["spoken"], kept, path, line)


def _read_any_texts(source: StrPath) -> list[str]:
    """Of a file such as `--texts` takes, or else of a data set in any form."""
    if Path(source).is_file() and Path(source).suffix != ".parquet" and Path(source).name != "wav.scp":
        with suppress(_NoColumnError):
            return [sentence.text for sentence in _read_sentences(source, {})]
    return [example.text for example in read_examples(source) if example.text]


def _read_terms(path: StrPath, columns: Columns) -> Iterator[Term]:
    """A term with no class of its own takes the file's name for it."""
    for line, found, row in _read(path, "term", columns):
        if not any(map(str.isalnum, found["term"])):
            raise EartuneError("this row has no term. Fill it in, or delete the row.", path, line)
        if len(found["term"]) > _LONGEST_TERM or (not row and found["term"].count(",") > 1):
            raise EartuneError("this is not one term. Put each on its own line, or in a CSV's cell.", path, line)
        cells = {plain(name): text for name, value in row.items() if (text := tidy(value))}
        yield Term(found["term"], found["class"] or Path(path).name.partition(".")[0], found["spoken"], cells)


def _read_pronunciations(path: StrPath) -> dict[str, str]:
    """A table of `term` and `spoken`, or lines like "HbA1c = H B A one C"."""
    pairs: dict[str, str] = {}
    for line, found, row in _read(path, "term", {}):
        written, spoken = found["term"], found["spoken"]
        if not row:
            written, _, spoken = map(str.strip, written.partition("="))
        if not (written and spoken):
            raise EartuneError('write "HbA1c = H B A one C", or a CSV with the columns term and spoken.', path, line)
        if pairs.setdefault(written, spoken) != spoken:
            raise EartuneError(f"{written} has another pronunciation above. Keep one.", path, line)
    return pairs


def _filled_lines(path: StrPath) -> Iterator[tuple[int, str]]:
    if Path(path).suffix.lower() in _NOT_TEXT:
        raise EartuneError('documents and workbooks are not read. Save it as UTF-8 text or "CSV UTF-8".', path)
    for number, line in enumerate(read_lines(path), 1):
        _require_size(number, path)
        if "\0" in line:
            raise EartuneError("this is not UTF-8 text. Save it as UTF-8.", path, number)
        if (text := tidy(line)) and not text.startswith("# "):
            yield number, line


def _require_size(lines: int, path: StrPath) -> None:
    if lines > _MOST_LINES:
        raise EartuneError(f"a file may have {_MOST_LINES:,} lines at most. Split it.", path)


def _read(path: StrPath, main: str, columns: Columns) -> list[tuple[int, dict[str, str], Row]]:
    """Each row's line, its `main`, "spoken" and "class" values, and the whole row, which plain text does not have."""
    names = {name: (columns[name],) if name in columns else _USUAL_NAMES[name] for name in (main, "spoken", "class")}
    first = next(_filled_lines(path), (0, ""))[1].strip()
    is_named_table = not _TABLES.isdisjoint(suffix.lower() for suffix in Path(path).suffixes)
    found: list[tuple[int, dict[str, str], Row]] = []
    # A sentence may start with "Text, ...", so only a header's tight separators count.
    if is_named_table or first.startswith('{"') or _find(re.split(r"\t|[,;](?! )", first), names[main]):
        for line, row in read_rows(path, [*chain(*names.values())]):
            _require_size(line, path)
            if _find(row, names[main]) is None:
                raise _NoColumnError(f"{missing_column(main, row)} A list with no header must end in .txt.", path, line)
            found.append((line, {name: tidy(row.get(_find(row, usual) or "")) for name, usual in names.items()}, row))
    else:
        found = [(line, dict.fromkeys(names, "") | {main: text}, {}) for line, text in read_plain(path)]
    if not any(values[main] for _, values, _ in found):
        raise EartuneError(f"there is no {main} in this file.", path)
    return found


def _find(names: Iterable[str], usual: Sequence[str]) -> str | None:
    return next((found for wanted in usual if (found := find_column(names, wanted))), None)
