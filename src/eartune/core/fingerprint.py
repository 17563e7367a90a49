"""Short digests that tell whether two inputs are the same."""

import hashlib
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any

import orjson
import xxhash

from eartune.core.files import StrPath, json_line
from eartune.core.records import AudioRef, Example


def fingerprint(*values: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json_line(values, orjson.OPT_SORT_KEYS))


def file_fingerprint(path: StrPath) -> str:
    """A digest of the file's content, whatever its name or date."""
    status = Path(path).stat()
    return _content_digest(str(path), status.st_size, status.st_ctime_ns)


def audio_fingerprint(clip: AudioRef) -> str:
    return fingerprint(file_fingerprint(clip.path), clip.offset, clip.duration, clip.channel)


@lru_cache(maxsize=1 << 16)
def _content_digest(path: str, size: int, changed: int) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def data_fingerprint(examples: Iterable[Example]) -> str:
    """It follows the rows and the audio's content, so data may move to another folder."""
    digests = [
        fingerprint(example.id, {**example.row, "audio_filepath": list(map(audio_fingerprint, example.audio))})
        for example in examples
    ]
    return fingerprint(digests)
