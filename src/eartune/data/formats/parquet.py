"""Hugging Face parquet files, whose audio is embedded and whose class labels are numbers."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import orjson

from eartune.core.errors import EartuneError
from eartune.data.columns import Columns, match_columns
from eartune.data.formats.lines import NumberedRows, Row

_ROWS_IN_BATCH = 64


def read_parquet(files: Iterable[Path], columns: Columns) -> NumberedRows:
    """Rows are numbered from 1, through all the files."""
    return enumerate(chain.from_iterable(parquet_rows(file, columns) for file in files), 1)


def parquet_rows(file: Path, columns: Columns, *, with_audio: bool = True) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False) as table:
            schema = table.schema_arrow
            audio = match_columns(schema.names, {"text": "", **columns}).get("audio_filepath")
            # Pictures and second recordings have no place in a manifest.
            wanted = [
                field.name
                for field in schema
                if (with_audio if field.name == audio else "binary" not in str(field.type))
            ]
            classes = _class_names(schema.metadata or {})
            for batch in table.iter_batches(_ROWS_IN_BATCH, columns=wanted):
                for row in batch.to_pylist():
                    yield row | {name: _named(row[name], names) for name, names in classes.items() if name in row}
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise EartuneError(f"the parquet file cannot be read ({error}). Download it again.", file) from None


def _class_names(metadata: dict[bytes, bytes]) -> dict[str, list[str]]:
    try:
        features = orjson.loads(metadata.get(b"huggingface", b"{}")).get("info", {}).get("features", {})
        inner = {name: spec.get("feature", spec) for name, spec in features.items() if isinstance(spec, dict)}
        return {name: list(spec["names"]) for name, spec in inner.items() if spec.get("_type") == "ClassLabel"}
    except (AttributeError, KeyError, TypeError):
        raise ValueError("its names of classes are damaged") from None


def _named(number: Any, names: list[str]) -> Any:
    if isinstance(number, list):
        return [_named(item, names) for item in number]
    # A hidden test label is stored as -1.
    return (names[number] if 0 <= number < len(names) else None) if isinstance(number, int) else number
