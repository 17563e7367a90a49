"""Picks the format that reads a file, a folder or a Hub name."""

from pathlib import Path

from eartune.audio.decode import AUDIO_SUFFIXES
from eartune.core.errors import EartuneError
from eartune.data.columns import Columns
from eartune.data.formats.folder import read_audio_folder
from eartune.data.formats.hub import HUB_PREFIX, hub_parquet_files, shard_sets
from eartune.data.formats.kaldi import read_kaldi
from eartune.data.formats.lines import NumberedRows
from eartune.data.formats.listing import visible_files
from eartune.data.formats.parquet import read_parquet
from eartune.data.rows import scan_rows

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
_MANIFEST_SUFFIXES = (".json", ".jsonl", ".csv", ".tsv", ".gz")


def open_source(source: str, columns: Columns) -> tuple[str, Path, NumberedRows]:
    """The file that line numbers refer to, the folder that relative paths start from, and the rows."""
    if HUB_PREFIX.match(source):
        return source, Path.cwd(), read_parquet(hub_parquet_files(source), columns)
    path = Path(source).expanduser()
    if not path.exists():
        raise EartuneError("there is no such file or folder. A Hub data set is named hf://OWNER/NAME/SPLIT.", source)
    if path.is_dir():
        return _open_folder(path, columns)
    folder, suffix = path.parent.resolve(), path.suffix.lower()
    if path.name == "wav.scp":
        return str(segments if (segments := path.with_name("segments")).exists() else path), folder, read_kaldi(folder)
    if suffix == ".parquet":
        return source, folder, read_parquet([path], columns)
    if suffix in AUDIO_SUFFIXES:
        return source, folder, iter([(1, {"audio_filepath": path.name})])
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise EartuneError('workbooks are not read. Save the sheet as "CSV UTF-8".', source)
    if suffix in (".tar", ".tgz", ".zip") or path.name.endswith(".tar.gz"):
        raise EartuneError("this is an archive. Give its NeMo manifest, or unpack it and give the folder.", source)
    return source, folder, scan_rows(path, list(columns.values()))


def _open_folder(folder: Path, columns: Columns) -> tuple[str, Path, NumberedRows]:
    entries = {entry.name.lower(): entry for entry in folder.iterdir() if entry.is_file()}
    if index := next((entries[name] for name in _INDEX_NAMES if name in entries), None):
        return open_source(str(index), columns)
    files = visible_files(folder)
    if shards := [file for file in files if file.suffix == ".parquet"]:
        if len(sets := shard_sets([shard.as_posix() for shard in shards])) > 1:
            raise EartuneError(f"the folder holds {', '.join(sets)}. Give a file or a folder of one split.", folder)
        return str(folder), folder.resolve(), read_parquet([folder / shard for shard in shards], columns)
    # Reading the audio alone would ignore these manifests' labels and splits.
    manifests = sorted(name for name in entries if name.endswith(_MANIFEST_SUFFIXES) and "train" in name)
    if manifests:
        raise EartuneError(f"the folder holds manifests, such as {manifests[0]}. Give one of them.", folder)
    return str(folder), folder.resolve(), read_audio_folder(folder, files)
