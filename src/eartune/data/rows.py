"""The rows of a JSON, CSV or TSV file, whatever it is called and whatever its columns mean."""

import re
from collections.abc import Collection, Iterator
from itertools import islice, tee

from eartune.core.errors import EartuneError
from eartune.core.files import StrPath
from eartune.data.formats.json_rows import read_json_document, read_json_lines
from eartune.data.formats.lines import NumberedRows, Row, read_lines
from eartune.data.formats.table import read_table
from eartune.data.formats.timed import LINES_TO_RECOGNISE, refuse_timed

_DOCUMENT_START = re.compile(r"\s*(\[\s*(\{|\]|$)|\{\s*$)")


def read_rows(path: StrPath, expected: Collection[str] = ()) -> Iterator[tuple[int, Row]]:
    """Yield each row with its line number, and stop at the first bad one. `expected` names mark a table's header."""
    for line, row in scan_rows(path, expected):
        if isinstance(row, EartuneError):
            raise EartuneError(row.message, path, line)
        yield line, row


def scan_rows(path: StrPath, expected: Collection[str] = ()) -> NumberedRows:
    """Like `read_rows`, with an error in place of each bad row."""
    refuse_timed(path)
    lines, head = tee(read_lines(path))
    filled = list(islice(filter(str.strip, head), LINES_TO_RECOGNISE))
    # While both exist, every line that one has passed is kept for the other.
    del head
    if not filled:
        return
    if _DOCUMENT_START.match(filled[0]):
        yield from read_json_document(lines, path)
    # The first line may be the damaged one, so the next two have a say.
    elif filled[0].lstrip().startswith("{") or any(line.lstrip().startswith('{"') for line in filled[:3]):
        yield from read_json_lines(lines)
    else:
        refuse_timed(path, filled)
        yield from read_table(list(lines), path, expected)
