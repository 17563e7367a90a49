"""The lines of a text file, and the shape in which every format yields its rows."""

import gzip
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from eartune.core.errors import EartuneError
from eartune.core.files import StrPath

Row = dict[str, Any]
# A bad row is yielded as its error, so that one pass can find them all.
NumberedRows = Iterator[tuple[int, Row | EartuneError]]

MOST_CHARACTERS = 1 << 29


def read_lines(path: StrPath) -> Iterator[str]:
    """Lines with their endings, from a file that may be gzipped."""
    file = Path(path)
    if not file.is_file():
        raise EartuneError("this is a folder, not a file." if file.is_dir() else "there is no such file.", path)
    opener: Any = gzip.open if file.suffix.lower() == ".gz" else open
    try:
        with opener(file, "rt", encoding="utf-8-sig", newline="") as text:
            while line := text.readline(MOST_CHARACTERS):
                if len(line) == MOST_CHARACTERS:
                    raise EartuneError("a line is over 512 MB. Write one row on each line.", path)
                yield line
    except UnicodeDecodeError:
        raise EartuneError('this is not UTF-8 text. Save it as UTF-8 (in a spreadsheet, "CSV UTF-8").', path) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise EartuneError(f"the gzip file is damaged ({error}). Copy it again.", path) from None
