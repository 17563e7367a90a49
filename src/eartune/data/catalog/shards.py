"""A benchmark's files, on the Hub or in a copy of its repository. Labels can be read without the audio."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

from eartune.core.errors import EartuneError
from eartune.data.catalog.declaration import Benchmark
from eartune.data.formats.embedded import tar_members
from eartune.data.formats.hub import download, list_files
from eartune.data.formats.lines import Row, read_lines
from eartune.data.formats.listing import visible_files
from eartune.data.formats.parquet import parquet_rows

_FLEURS_COLUMNS = ("id", "file_name", "raw_transcription", "transcription", "letters", "num_samples", "gender")
_AUDIO_COLUMN = {"audio_filepath": "audio"}


class Shards:
    def __init__(self, benchmark: Benchmark, copy: Path | None) -> None:
        self._repository, self._copy = benchmark.repository, copy
        # FLEURS has a TSV without a header for each split, and the audio in an archive.
        self._is_fleurs = benchmark.layout == "fleurs"

    def starting_with(self, prefix: str) -> list[str]:
        suffix = ".tsv" if self._is_fleurs else ".parquet"
        names = [name for name in self._names if name.startswith(prefix) and name.endswith(suffix)]
        if not names:
            raise EartuneError(
                f"there is no {suffix} file that starts with {prefix!r}. Check --language and --from.",
                self._copy or self._repository,
            )
        return names

    def rows(self, shard: str) -> Iterator[Row]:
        if not self._is_fleurs:
            return parquet_rows(self._fetch(shard), _AUDIO_COLUMN, with_audio=False)
        lines = (line.rstrip("\r\n") for line in read_lines(self._fetch(shard)) if line.strip())
        return (dict(zip(_FLEURS_COLUMNS, line.split("\t"), strict=False)) for line in lines)

    def audio(self, shard: str) -> Iterator[tuple[int, Any]]:
        """The number of each row, with its audio as a Hugging Face cell."""
        if not self._is_fleurs:
            yield from enumerate(row.get("audio") for row in parquet_rows(self._fetch(shard), _AUDIO_COLUMN))
            return
        numbers = {row["file_name"]: number for number, row in enumerate(self.rows(shard))}
        table = PurePosixPath(shard)
        for member, content in tar_members(self._fetch(f"{table.parent}/audio/{table.stem}.tar.gz")):
            if (name := PurePosixPath(member).name) in numbers:
                yield numbers[name], {"bytes": content, "path": name}

    @cached_property
    def _names(self) -> list[str]:
        return [file.as_posix() for file in visible_files(self._copy)] if self._copy else list_files(self._repository)

    def _fetch(self, name: str) -> Path:
        return self._copy / name if self._copy else download(self._repository, name)
