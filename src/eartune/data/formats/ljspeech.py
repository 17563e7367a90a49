"""LJSpeech's `metadata.csv`, whose lines are `name|text|normalized text` with no header and no quoting."""

from pathlib import Path

from eartune.core.errors import EartuneError
from eartune.data.formats.lines import NumberedRows, read_lines

_COLUMNS = ("id", "text", "normalized_text")


def is_ljspeech(table: Path) -> bool:
    if table.name.lower() != "metadata.csv" or not table.with_name("wavs").is_dir():
        return False
    name, bar, _ = next(read_lines(table), "").partition("|")
    return bool(bar) and any(clip.stem == name for clip in table.with_name("wavs").iterdir())


def read_ljspeech(table: Path) -> NumberedRows:
    for number, line in enumerate(read_lines(table), 1):
        cells = [cell.strip() for cell in line.split("|")]
        if len(cells) in (2, 3):
            yield number, {"audio_filepath": f"wavs/{cells[0]}.wav", **dict(zip(_COLUMNS, cells, strict=False))}
        elif line.strip():
            yield number, EartuneError("a line of LJSpeech's table is name|text, or name|text|normalized text.")
