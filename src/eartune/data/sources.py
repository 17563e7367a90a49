"""Picks the format that reads a file, a folder or a Hub name, and finds its splits."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path, PurePath

from eartune.core.errors import EartuneError
from eartune.core.files import StrPath
from eartune.data.columns import Columns, match_columns
from eartune.data.formats.folder import AudioFolder, is_audio, split_folder
from eartune.data.formats.hub import HUB_PREFIX, download, hub_shards
from eartune.data.formats.kaldi import KALDI_FILES, read_kaldi
from eartune.data.formats.lines import NumberedRows
from eartune.data.formats.listing import visible_files
from eartune.data.formats.ljspeech import is_ljspeech, read_ljspeech
from eartune.data.formats.parquet import read_parquet
from eartune.data.rows import scan_rows
from eartune.data.split_names import choice_error, parse_source, split_column, split_kind, split_name

_INDEX_NAMES = (
    "wav.scp",
    "metadata.csv",
    "metadata.tsv",
    "metadata.jsonl",
    "metadata.parquet",
    "manifest.json",
    "manifest.jsonl",
    "tarred_audio_manifest.json",
)
_MANIFEST = re.compile(r"(.+)\.(?:jsonl?|csv|tsv)(?:\.gz)?", re.IGNORECASE)
# Common Voice's table for one language.
_SPONTANEOUS_SPEECH = "ss-corpus-*.tsv"
_HUB_SHARD = re.compile(r"(.+?)-\d+-of-\d+.*")
# The 100 of train-clean-100 is part of its name.
_SHARD_NUMBER = re.compile(r"(?:[-_.]?(?:part|shard)[-_.]?\d+|[-_.](?:0\d*|\d\d?))(?:-[0-9a-f]+)?$")


@dataclass
class Part:
    """`file` is what line numbers refer to, and relative paths start at `folder`. `rows` are read when asked for."""

    file: str
    folder: Path
    rows: NumberedRows
    # Complete once the rows have been read.
    warnings: list[str] = field(default_factory=list)


@dataclass
class Source:
    """`parts` are the files or folders of its splits, by name.

    `others` are the files in the folder, relative to it, that are read only if a row names them.
    """

    parts: dict[str, Part]
    others: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    labelled_by_folder: bool = False


def source_path(source: StrPath) -> str:
    """Without its choice of splits."""
    return parse_source(os.fspath(source))[0]


def source_files(source: StrPath) -> Iterator[Path]:
    """The files that reading a source may open, apart from the audio that its rows name. No rows are read."""
    name = source_path(source)
    path = Path(os.path.expanduser(name))  # noqa: PTH111
    if path.is_file():
        yield from filter(Path.is_file, _files_of(path))
    elif path.is_dir():
        with suppress(EartuneError):
            others = set(_open_folder(path, {}).others)
            yield from (path / file for file in visible_files(path) if file not in others)


def _files_of(table: Path) -> list[Path]:
    if table.name == "wav.scp":
        return list(map(table.with_name, KALDI_FILES))
    return [table, *table.parent.glob("audio_*.tar"), *table.parent.glob("../audio_*.tar")]


def open_source(source: str, columns: Columns) -> Source:
    if HUB_PREFIX.match(source):
        return _open_hub(source, columns)
    path = Path(os.path.expanduser(source))  # noqa: PTH111
    if not os.path.exists(path):  # noqa: PTH110
        raise EartuneError("there is no such file or folder. A Hub data set is named hf://OWNER/NAME/SPLIT.", source)
    return _open_folder(path, columns) if path.is_dir() else Source({"": _open_file(path, columns)})


def _open_file(path: Path, columns: Columns) -> Part:
    file, folder, suffix = str(path), path.parent.resolve(), path.suffix.lower()
    if path.name == "wav.scp":
        warnings: list[str] = []
        numbered = segments if (segments := path.with_name("segments")).exists() else path
        return Part(str(numbered), folder, read_kaldi(folder, warnings), warnings)
    if suffix == ".parquet":
        return Part(file, folder, read_parquet([path], columns))
    if is_audio(path):
        return Part(file, folder, iter([(1, {"audio_filepath": path.name})]))
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise EartuneError('workbooks are not read. Save the sheet as "CSV UTF-8".', path)
    if suffix in (".tar", ".tgz", ".zip") or path.name.endswith(".tar.gz"):
        raise EartuneError("this is an archive. Give its NeMo manifest, or unpack it and give the folder.", path)
    return Part(file, folder, read_ljspeech(path) if is_ljspeech(path) else scan_rows(path, list(columns.values())))


def _open_hub(source: str, columns: Columns) -> Source:
    repository, shards, chosen = hub_shards(source)
    if not chosen:
        raise choice_error(f"hf://{repository}", _shard_sets(shards), source.rstrip("/").rpartition("/")[2])
    sets = _shard_sets(chosen).items()
    files = {split: (download(repository, name) for name in names) for split, names in sets}
    return Source({split: Part(source, Path.cwd(), read_parquet(each, columns)) for split, each in files.items()})


def _open_folder(folder: Path, columns: Columns) -> Source:
    files = visible_files(folder)
    indexes = _indexes(files)
    if index := indexes.get(PurePath()):
        source = _open_tables(folder, {"": index}, files, columns)
        split_folders = {split_folder(file) for file in filter(is_audio, files)} - {""}
        if index.stem.lower() == "metadata" and len(split_folders) > 1:
            source.parts[""].rows = _marked_by_folder(source.parts[""].rows, columns)
        return source
    if shards := [file.as_posix() for file in files if file.suffix == ".parquet" and file not in indexes.values()]:
        parts = {
            split: Part(str(folder), folder.resolve(), read_parquet([folder / name for name in names], columns))
            for split, names in _shard_sets(shards).items()
        }
        return Source(parts, [file for file in files if file.suffix != ".parquet"])
    if tables := _manifests(files) or _named(indexes):
        return _open_tables(folder, tables, files, columns)
    audio = AudioFolder(folder, files)
    parts = {split: Part(str(folder), folder.resolve(), audio.rows(split)) for split in audio.splits}
    return Source(parts, audio.unread, audio.warnings, audio.has_labels)


def _open_tables(folder: Path, tables: Mapping[str, Path], files: list[Path], columns: Columns) -> Source:
    used = {file.relative_to(folder) for table in tables.values() for file in _files_of(folder / table)}
    # A tarred set repeats its manifest there, shard by shard.
    used.update(file for file in files if file.parent.name == "sharded_manifests")
    parts = {split: _open_file(folder / table, columns) for split, table in tables.items()}
    return Source(parts, [file for file in files if file not in used])


def _indexes(files: list[Path]) -> dict[PurePath, Path]:
    """The table of each folder that has one. Kaldi keeps parts of a folder's tables in folders below it."""
    found: dict[PurePath, Path] = {}
    tables = [file for file in files if file.name.lower() in _INDEX_NAMES]
    for file in sorted(tables, key=lambda file: (len(file.parts), _INDEX_NAMES.index(file.name.lower()))):
        if found.keys().isdisjoint(file.parents):
            found[file.parent] = file
    return found


def _manifests(files: list[Path]) -> dict[str, Path]:
    """Files such as train.json. The test.json beside a test.wav, or test.words.json beside test.json, is not one."""
    top = [file for file in files if len(file.parts) == 1]
    if corpora := [file for file in top if file.match(_SPONTANEOUS_SPEECH)]:
        return _named({PurePath(file.stem): file for file in corpora})
    stems = {file: found[1] for file in top if (found := _MANIFEST.fullmatch(file.name)) and split_kind(found[1])}
    # An eval.jsonl or a test_results.csv alone is more likely to be about the audio than to list it.
    if len(kinds := set(map(split_kind, stems.values()))) < 2 and "train" not in kinds:
        return {}
    recordings, uses = {file.stem for file in filter(is_audio, top)}, Counter(stems.values())
    return _named(
        {
            PurePath(stem if uses[stem] == 1 else file.name): file
            for file, stem in stems.items()
            if stem not in recordings and stem.rpartition(".")[0] not in uses
        }
    )


def _shard_sets(shards: Iterable[str]) -> dict[str, list[str]]:
    """The parquet files of each configuration and split."""
    sets = defaultdict(list)
    for shard in map(PurePath, shards):
        numbered = _HUB_SHARD.fullmatch(shard.stem)
        name = numbered[1] if numbered else _SHARD_NUMBER.sub("", shard.stem) if split_kind(shard.stem) else ""
        sets[shard.parent if name == shard.parent.name else shard.parent / name].append(shard.as_posix())
    return _named(sets)


def _named[T](places: Mapping[PurePath, T]) -> dict[str, T]:
    """Each place by its name as a split, which leaves out the folders that they all share."""
    shared = len(os.path.commonprefix([place.parts[:-1] for place in places]))  # noqa: RUF071
    named: dict[str, T] = {}
    for place, value in places.items():
        name = split_name("/".join(place.parts[shared:]))
        # Train and train may both exist.
        while name in named:
            name += "_"
        named[name] = value
    return named


def _marked_by_folder(rows: NumberedRows, columns: Columns) -> NumberedRows:
    """One table may list the audio of a folder for each split."""
    audio_column = cache(lambda names: match_columns(names, {**columns, "text": ""}).get("audio_filepath", ""))
    for line, row in rows:
        if isinstance(row, dict) and not split_column(tuple(row)):
            audio = row.get(audio_column(tuple(row)))
            row["split"] = split_folder(Path(str(audio).replace("\\", "/")))
        yield line, row
