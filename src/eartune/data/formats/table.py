"""CSV and TSV. Every cell stays a string, so `007` and `null` are labels like any other."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice

from eartune.core.errors import EartuneError
from eartune.core.files import StrPath
from eartune.data.columns import is_usual, plain
from eartune.data.formats.lines import NumberedRows

_SEPARATORS = "\t,;|"
_LINES_SEARCHED_FOR_HEADER = 50
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*+"')
_AUDIO_CELL = re.compile(r"\.(?:wav|flac|mp3|ogg|opus|sph|m4a|webm)(?:[\t,;|]|\r?$)", re.IGNORECASE | re.MULTILINE)
_TOTALS_NAME = re.compile(r"(?:(?:grand |sub)?totals?|sum|average|mean|overall):?", re.IGNORECASE)
_FIGURE = re.compile(r"[-+\d\s.,:%]+")
_QUOTE_FIX = 'Put the whole cell in quotes, and write each quote inside it as "".'


def read_table(lines: list[str], path: StrPath, expected: Collection[str] = ()) -> NumberedRows:
    """`expected` are column names that mark the header, beside the usual ones."""
    start, separator = _find_header(lines, {plain(name) for name in expected})
    header = _cells(lines[start], separator)
    while header and not header[-1]:
        header.pop()
    if any("\0" in name or _AUDIO_CELL.search(name) for name in header):
        cause = "this is not UTF-8 text" if "\0" in lines[start] else "the table has no header"
        raise EartuneError(f"{cause}. Save it as UTF-8, with column names such as audio and text.", path, start + 1)
    for name, count in Counter(map(plain, filter(None, header))).items():
        if count > 1:
            raise EartuneError(f"{count} columns are named {name}. Rename all but one.", path, start + 1)
    body = lines[start + 1 :]
    literal = separator == "\t" and _has_literal_quotes(header, body)
    last = next((number for number in range(len(body), 0, -1) if body[number - 1].strip(f'{separator}" \r\n')), 0)
    for number, cells in _records(body, separator, literal):
        line = start + 1 + number
        if isinstance(cells, EartuneError):
            yield line, cells
        elif any(cells[len(header) :]):
            cause = f"the row has {len(cells)} cells but the header has {len(header)}."
            yield line, EartuneError(f"{cause} Put quotes around a cell that holds {separator!r}.")
        elif number == last > 1 and (title := _totals_title(cells)):
            yield line, EartuneError(f"{title!r} looks like a row of totals. Delete it, or if it is data, move it up.")
        elif any(cells) and cells[: len(header)] != header:
            named = enumerate(zip(header, cells, strict=False), 1)
            yield line, {name or f"column_{place}": cell for place, (name, cell) in named if name or cell}


def _totals_title(cells: list[str]) -> str | None:
    """A spreadsheet's last row may sum up the others, and would be scored as one of them."""
    words = [cell for cell in cells if cell and not _FIGURE.fullmatch(cell)]
    return words[0] if len(words) == 1 and words[0] == cells[0] and _TOTALS_NAME.fullmatch(words[0]) else None


def _cells(line: str, separator: str) -> list[str]:
    head = line[: csv.field_size_limit() - 1]
    return [cell.strip() for cell in next(csv.reader([head], delimiter=separator, skipinitialspace=True), [])]


def _find_header(lines: list[str], expected: set[str]) -> tuple[int, str]:
    """The first line with the most column names that we know, or else with the most cells. Titles have few."""

    def rank(place: tuple[int, str]) -> tuple[int, int, int]:
        index, separator = place
        cells = _cells(lines[index], separator)
        known = len({plain(cell) for cell in cells if is_usual(cell) or plain(cell) in expected} - {""})
        filled = sum(map(bool, cells))
        return (min(known, 2), -index, filled) if known and filled > 1 else (0, known, filled)

    filled = islice((index for index, line in enumerate(lines) if line.strip()), _LINES_SEARCHED_FOR_HEADER)
    return max(((index, separator) for index in filled for separator in _SEPARATORS), key=rank)


def _has_literal_quotes(header: list[str], body: list[str]) -> bool:
    """Common Voice and most scripts write TSV without quoting, while spreadsheets quote as they do in CSV."""
    rows = (line.rstrip("\r\n").split("\t") for line in body if '"' in line)
    stray = any(cell.startswith('"') and not _QUOTED_CELL.fullmatch(cell) for cells in rows for cell in cells)
    if not stray:
        # A writer that quotes has no reason to quote one whole sentence of Common Voice and leave `""` out of it.
        return {"client_id", "sentence"} <= set(header) and not any('""' in line or '"\t"' in line for line in body)
    widths = {line.count("\t") for line in body if line.strip()}
    return "client_id" in header or (len(widths) == 1 and widths.pop() >= len(header) - 1)


def _records(body: list[str], separator: str, literal: bool) -> Iterator[tuple[int, list[str] | EartuneError]]:
    reader = csv.reader(
        body, delimiter=separator, quotechar=None if literal else '"', skipinitialspace=True, strict=True
    )
    while reader.line_num < len(body):
        first = reader.line_num + 1
        try:
            cells = [cell.strip() for cell in next(reader)]
        except csv.Error as error:
            yield first, EartuneError(f"a quote is misplaced or a cell is too long ({error}). {_QUOTE_FIX}")
            continue
        if reader.line_num > first and any("\n" in cell and _AUDIO_CELL.search(cell) for cell in cells):
            yield first, EartuneError(f"a quote that opens here swallows the rows below it. {_QUOTE_FIX}")
        else:
            yield first, cells
