"""The files of a folder that no row came from."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from eartune.core.records import Example
from eartune.data.scan import Scan
from eartune.data.split_names import ALL, split_name

_NOT_DATA = re.compile(r"(readme|licen[cs]e|copying|citation)\b|(thumbs\.db|desktop\.ini)$", re.IGNORECASE)


def unread_files(scan: Scan, examples: Sequence[Example]) -> list[Path]:
    """If splits were chosen, only the folders of those splits are looked in."""
    files = [file for file in scan.source.others if not _NOT_DATA.match(file.name)]
    if scan.choice and ALL not in scan.choice:
        files = [
            file
            for file in files
            if any(f"/{name}/" in f"/{split_name(file.parent.as_posix())}/" for name in scan.choice)
        ]
    if not files:
        return []
    real_folder = cache(os.path.realpath)

    def place(path: str) -> tuple[str, str]:
        folder, name = os.path.split(path)
        return real_folder(folder), name

    named, root = {place(clip.path) for example in examples for clip in example.audio}, Path(scan.path).expanduser()
    return [file for file in files if place(f"{root}/{file}") not in named]
