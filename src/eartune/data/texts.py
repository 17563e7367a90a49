"""The text of a data set, a table or a plain file, which need have no audio."""

from pathlib import Path

from eartune.core.errors import EartuneError, located
from eartune.core.files import StrPath
from eartune.data.columns import Columns, by_field, missing_column
from eartune.data.fields import coerce_text
from eartune.data.formats.lines import read_lines
from eartune.data.formats.timed import refuse_timed
from eartune.data.scan import Scan


def read_texts(source: StrPath, columns: Columns | None = None) -> list[tuple[str, str | None]]:
    """Each text that is not empty, with its language if the row names one. A .txt file has one text on each line."""
    texts = [(text, language) for text, language in _read(source, by_field(columns)) if text and text.strip()]
    if not texts:
        raise EartuneError("there is no text here.", source)
    return [(text.strip(), language) for text, language in texts]


def _read(source: StrPath, columns: Columns) -> list[tuple[str | None, str | None]]:
    if Path(source).name.lower().removesuffix(".gz").endswith(".txt") and not columns:
        lines = [line.replace("\xa0", " ") for line in read_lines(source)]
        # A manifest may have any name.
        if not next(filter(str.strip, lines), "").lstrip().startswith('{"'):
            refuse_timed(source, lines)
            return [(line, None) for line in lines]
    scan, texts = Scan(source, columns), []
    for name, part in scan.parts.items():
        for line, row in scan.rows(name):
            with located(part.file, line):
                if isinstance(row, EartuneError):
                    raise row
                if "text" not in row:
                    raise EartuneError(missing_column("text", row))
                coerce_text(row)
            texts.append((row["text"], row.get("lang")))
    return texts
