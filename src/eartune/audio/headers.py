"""Finds files that end before their headers say. Decoders read what is there, and say nothing."""

import os
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Literal, NamedTuple

_SLACK_BYTES, _TRAILER_BYTES = 1024, 128
_HEAD_BYTES, _MOST_CHUNKS = 4096, 1000
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


class _Extent(NamedTuple):
    """Where something starts in a file, and the size that is stated for it."""

    start: int
    size: int


class _Chunks(NamedTuple):
    """A layout of chunks, each of which starts with its name and its size."""

    first: int
    name_bytes: int
    size_bytes: int
    order: Literal["little", "big"]
    alignment: int
    size_counts_header: bool = False


_CHUNKS = {
    b"RIFF": _Chunks(12, 4, 4, "little", 2),
    b"RIFX": _Chunks(12, 4, 4, "big", 2),
    b"FORM": _Chunks(12, 4, 4, "big", 2),
    b"caff": _Chunks(8, 4, 8, "big", 1),
    b"riff": _Chunks(40, 16, 8, "little", 8, size_counts_header=True),
}


def is_cut_short(path: Path) -> bool:
    """False for a file that states no length, as a streamed one does not."""
    with path.open("rb") as file:
        length = os.fstat(file.fileno()).st_size
        # No file is as long as 2**62, so such a size stands for "unknown".
        return any(size < 1 << 62 and _is_missing(start, size, length) for start, size in _stated(file, length))


def _is_missing(start: int, size: int, length: int) -> bool:
    # Some writers state the size of the whole file, and some count a little padding that they leave out.
    return start + size - length > _SLACK_BYTES and abs(size - length) > _TRAILER_BYTES


def _stated(file: IO[bytes], length: int) -> Iterator[_Extent]:
    head = file.read(_HEAD_BYTES)
    magic = head[:4]
    if magic in (b"RF64", b"BW64") and head[12:16] == b"ds64":
        yield _Extent(0, int.from_bytes(head[28:36], "little"))
    elif magic == b"RIFF" and head[8:12] == b"AVI ":
        yield _Extent(8, _unless_streamed(int.from_bytes(head[4:8], "little")))
    elif magic in _CHUNKS:
        yield from _audio_chunk(file, length, _CHUNKS[magic])
    elif magic == b".snd":
        yield _Extent(int.from_bytes(head[4:8]), _unless_streamed(int.from_bytes(head[8:12])))
    elif magic == b"NIST":
        yield from _sphere_samples(head)
    elif head[4:8] in (b"ftyp", b"moov", b"wide", b"free", b"mdat"):
        yield from _mp4_media(file, length)
    elif magic == b"\x1aE\xdf\xa3":
        yield from _matroska_segment(head)
    elif magic == b"FLV\x01" and (found := re.search(rb"\x08filesize\0(.{8})", head, re.DOTALL)):
        if 0 < (size := struct.unpack(">d", found[1])[0]) < 1 << 62:
            yield _Extent(0, int(size))
    elif magic == b"0&\xb2u" and (at := head.find(_ASF_FILE_PROPERTIES)) > 0:
        is_broadcast = int.from_bytes(head[at + 88 : at + 89]) & 1
        yield _Extent(0, 0 if is_broadcast else int.from_bytes(head[at + 40 : at + 48], "little"))
    else:
        yield from _mp3_frames(file, head)


def _unless_streamed(size: int) -> int:
    """A writer that cannot go back states about the most that fits in 31 or 32 bits."""
    return 0 if 2_000_000_000 <= size < (1 << 31) + (1 << 16) or (1 << 32) - (1 << 16) <= size < 1 << 32 else size


def _audio_chunk(file: IO[bytes], length: int, layout: _Chunks) -> Iterator[_Extent]:
    at, header_bytes = layout.first, layout.name_bytes + layout.size_bytes
    for _ in range(_MOST_CHUNKS):
        if at + header_bytes > length:
            return
        file.seek(at)
        header = file.read(header_bytes)
        size = int.from_bytes(header[layout.name_bytes :], layout.order)
        size = max(0, size - header_bytes) if layout.size_counts_header else size
        if header[:4] in (b"data", b"SSND"):
            yield _Extent(at + header_bytes, _unless_streamed(size))
            return
        at += header_bytes + size + -size % layout.alignment


def _sphere_samples(head: bytes) -> Iterator[_Extent]:
    fields = dict(re.findall(rb"\n(\w+) -\w+ (\d{1,18})\b", head.partition(b"end_head")[0]))
    # Shortened samples take less room than their count says.
    if b"embedded-" not in head:
        count, width = int(fields.get(b"sample_count", 0)), int(fields.get(b"sample_n_bytes", 1))
        yield _Extent(1024, count * width * int(fields.get(b"channel_count", 1)))


def _mp4_media(file: IO[bytes], length: int) -> Iterator[_Extent]:
    at = 0
    for _ in range(_MOST_CHUNKS):
        file.seek(at)
        box = file.read(16)
        size = int.from_bytes(box[8:] if box[:4] == b"\0\0\0\1" else box[:4])
        if box[4:8] == b"mdat":
            yield _Extent(at, size)
        # A size of 0 means "to the end", and fragments are a stream.
        if size < 8 or box[4:8] == b"moof" or (at := at + size) >= length:
            return


def _matroska_segment(head: bytes) -> Iterator[_Extent]:
    if found := re.search(rb"\x18S\x80g([^\0].{7})", head[:256], re.DOTALL):
        # The first set bit gives the number's width, and all the others being set means "unknown".
        width = 9 - found[1][0].bit_length()
        unknown = (1 << 7 * width) - 1
        if (size := int.from_bytes(found[1][:width]) & unknown) != unknown:
            yield _Extent(found.start(1) + width, size)


def _mp3_frames(file: IO[bytes], head: bytes) -> Iterator[_Extent]:
    start = 0
    if head[:3] == b"ID3":
        start = 10 + sum(byte << shift for byte, shift in zip(head[6:10], (21, 14, 7, 0), strict=False))
        file.seek(start)
        head = file.read(64)
    if xing := re.match(rb"\xff[\xe0-\xff].{11,36}?(?:Xing|Info)\0\0\0(.)(.{4})(.{4})", head, re.DOTALL):
        has_frames, has_size = xing[1][0] & 1, xing[1][0] & 2
        yield _Extent(start, int.from_bytes(xing[3 if has_frames else 2]) if has_size else 0)
    elif vbri := re.match(rb"\xff[\xe0-\xff].{34}VBRI.{6}(.{4})", head, re.DOTALL):
        yield _Extent(start, int.from_bytes(vbri[1]))
