"""Gives audio that is inside another file a file of its own, named by its content."""

import io
import re
import tarfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import soundfile
import xxhash

from eartune.audio.caches import is_intact, unpacked_folder
from eartune.audio.decode import AUDIO_SUFFIXES
from eartune.audio.levels import measure
from eartune.core.cache import Cache
from eartune.core.errors import EartuneError
from eartune.core.files import atomic
from eartune.data.formats.lines import Row

_MOST_MEMBER_BYTES = 4 << 30
# NeMo names the further segments of one recording `a-sub1.wav`, and stores only `a.wav`.
_SEGMENT_MARK = re.compile(r"-sub\d+(?=(\.\w+)?$)")


def unpack(content: bytes, name: str = "", folder: Path | None = None) -> str:
    """The stored name gives only a suffix, so it cannot point outside the folder."""
    digest, suffix = xxhash.xxh3_128_hexdigest(content), PurePosixPath(name).suffix.lower()
    file = (folder or unpacked_folder()) / digest[:2] / (digest + (suffix if suffix in AUDIO_SUFFIXES else ".audio"))
    writing = atomic if folder else Cache("unpacked").writing
    if not is_intact(file):
        with writing(file) as scratch:
            scratch.write_bytes(content)
    return str(file)


def stored_path(audio: Any, folder: Path | None = None) -> Any:
    """The path for a Hugging Face audio cell: bytes, {"bytes", "path"} or {"array", "sampling_rate"}."""
    if isinstance(audio, bytes):
        return unpack(audio, "", folder)
    if not isinstance(audio, dict):
        return audio
    if isinstance(audio.get("bytes"), bytes):
        return unpack(audio["bytes"], str(audio.get("path") or ""), folder)
    if audio.get("array") and audio.get("sampling_rate"):
        return unpack(_as_wav(audio["array"], audio["sampling_rate"]), "array.wav", folder)
    return audio.get("path")


def _as_wav(samples: Any, rate: Any) -> bytes:
    buffer = io.BytesIO()
    try:
        array = np.asarray(samples, np.float32)
        # Samples at an integer's scale would be clipped.
        array = measure([array.reshape(-1, 1)], int(rate)).scaled(array)
        soundfile.write(buffer, array, int(rate), "PCM_24", format="WAV")
    except (ValueError, TypeError, OverflowError, soundfile.SoundFileError):
        raise EartuneError("the audio's array must be a list of samples, with its sampling_rate.") from None
    return buffer.getvalue()


def tar_members(archive: Path) -> Iterator[tuple[str, bytes]]:
    """Yield the name and the content of each regular file. Links are never followed."""
    try:
        with tarfile.open(archive, "r|*") as members:
            for member in members:
                if member.size > _MOST_MEMBER_BYTES:
                    raise EartuneError(f"{member.name} is over 4 GB. Unpack the archive yourself.", archive)
                if member.isfile() and (content := members.extractfile(member)):
                    yield member.name.removeprefix("./"), content.read()
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise EartuneError(f"the archive is damaged ({error}). Copy it again.", archive) from None


class TarredShards:
    """The `audio_N.tar` files of a NeMo tarred set, each unpacked when a row first needs it."""

    def __init__(self, manifest_folder: Path) -> None:
        # Manifests for single shards lie in a folder beside the archives.
        archives = [*manifest_folder.parent.glob("audio_*.tar"), *manifest_folder.glob("audio_*.tar")]
        self._archives = {archive.stem.removeprefix("audio_"): archive for archive in archives}
        self._members: dict[Path, dict[str, str] | EartuneError] = {}

    def locate(self, row: Row) -> Row:
        archive, name = self._archives.get(str(row["shard_id"])), str(row.get("audio_filepath"))
        if archive is None:
            return row
        if archive not in self._members:
            try:
                self._members[archive] = {member: unpack(content, member) for member, content in tar_members(archive)}
            except EartuneError as error:
                self._members[archive] = error
        members = self._members[archive]
        if isinstance(members, EartuneError):
            raise EartuneError(str(members))
        path = members.get(name) or members.get(_SEGMENT_MARK.sub("", name))
        if path is None:
            raise EartuneError(f"{archive.name} does not hold {name}. Correct the row's shard_id or its file name.")
        return {"id": name, **{key: value for key, value in row.items() if key != "shard_id"}, "audio_filepath": path}
