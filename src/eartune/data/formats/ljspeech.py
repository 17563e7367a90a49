"""LJSpeech's `metadata.csv`, whose lines are `name|text|normalized text` with no header and no quoting."""

import re
from pathlib import Path

from eartune.core.errors import EartuneError
from eartune.data.formats.lines import NumberedRows, read_lines

_COLUMNS = ("id", "text", "normalized_text")
# A whole sentence in quotes is the book's, but only a CSV writer doubles the quotes inside it.
_CSV_QUOTED = re.compile(r'"[^"]*(""[^"]*)+"')


def is_ljspeech(table: Path) -> bool:
    if table.name.lower() != "metadata.csv" or not table.with_name("wavs").is_dir():
        return False
    name, bar, _ = next(read_lines(table), "").partition("|")
    return bool(bar) and any(clip.stem == name for clip in table.with_name("wavs").iterdir())


def read_ljspeech(table: Path) -> NumberedRows:
    for number, line in enumerate(read_lines(table), 1):
        cells = [_unquoted(cell.strip()) for cell in line.split("|")]
        if not any(cells):
            continue
        if len(cells) > 1 and not any(cells[len(_COLUMNS) :]):
            yield number, {"audio_filepath": f"wavs/{cells[0]}.wav", **dict(zip(_COLUMNS, cells, strict=False))}
        else:
            yield number, EartuneError("a line of LJSpeech's table is name|text, or name|text|normalized text.")


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"') if _CSV_QUOTED.fullmatch(cell) else cell
