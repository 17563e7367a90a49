"""The text of a data set, a table or a plain file, which need have no audio."""

import os
from pathlib import Path

from eartune.core.errors import EartuneError, located
from eartune.core.files import StrPath
from eartune.data.columns import Columns, by_field, missing_column, new_names
from eartune.data.fields import coerce_text
from eartune.data.formats.chat import is_chat
from eartune.data.formats.lines import read_lines
from eartune.data.read import read_examples
from eartune.data.sources import open_source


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
            return [(line, None) for line in lines]
    file, _, rows = open_source(os.fspath(source), columns)
    texts, layouts = [], {}
    for line, row in rows:
        with located(file, line):
            if isinstance(row, EartuneError):
                raise row
            if is_chat(names := tuple(row)) or "supervisions" in row:
                break
            if names not in layouts:
                layouts[names] = new_names(names, columns)
            named = {layouts[names].get(name, name): value for name, value in row.items()}
            if "text" not in named:
                raise EartuneError(missing_column("text", names))
            coerce_text(named)
        texts.append((named["text"], named.get("lang")))
    else:
        return texts
    # These formats hold their text further in.
    return [(example.text, example.language) for example in read_examples(source, columns)]
