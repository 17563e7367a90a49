"""The rows of a JSON, CSV or TSV file, whatever it is called and whatever its columns mean."""

import re
from collections.abc import Collection, Iterator
from itertools import islice, tee

from eartune.core.errors import EartuneError
from eartune.core.files import StrPath
from eartune.data.formats.json_rows import read_json_document, read_json_lines
from eartune.data.formats.lines import NumberedRows, Row, read_lines
from eartune.data.formats.table import read_table

_DOCUMENT_START = re.compile(r"\s*(\[\s*(\{|\]|$)|\{\s*$)")


def read_rows(path: StrPath, expected: Collection[str] = ()) -> Iterator[tuple[int, Row]]:
    """Yield each row with its line number, and stop at the first bad one. `expected` names mark a table's header."""
    for line, row in scan_rows(path, expected):
        if isinstance(row, EartuneError):
            raise EartuneError(row.message, path, line)
        yield line, row


def scan_rows(path: StrPath, expected: Collection[str] = ()) -> NumberedRows:
    """Like `read_rows`, with an error in place of each bad row."""
    lines, head = tee(read_lines(path))
    filled = list(islice(filter(str.strip, head), 3))
    if not filled:
        return iter(())
    if _DOCUMENT_START.match(filled[0]):
        return read_json_document(lines, path)
    # The first line may be the damaged one, so the next two have a say.
    if filled[0].lstrip().startswith("{") or any(line.lstrip().startswith('{"') for line in filled):
        return read_json_lines(lines)
    return read_table(list(lines), path, expected)
