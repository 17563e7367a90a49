"""The files under a folder."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from eartune.core.errors import EartuneError
from eartune.data.problems import count_of

_KINDS_NAMED = 5


def visible_files(folder: Path) -> list[Path]:
    """Sorted paths relative to the folder, without hidden files and what macOS adds to archives.

    Linked folders are followed, and each is listed once. A broken link is listed, so that it is reported when opened.
    """
    found: list[Path] = []
    # A link to a folder above this one would bring in its neighbours.
    seen, starts = set(folder.resolve().parents), [folder]
    # Links wait their turn, so a folder that has a real name here is listed under it.
    for start in starts:
        for parent, folders, names in os.walk(start, onerror=_refuse):
            here = Path(parent)
            if (real := here.resolve()) in seen:
                folders.clear()
                continue
            seen.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX", "lost+found")))
            starts.extend(here / name for name in folders if (here / name).is_symlink())
            inside = here.relative_to(folder)
            found += [inside / name for name in names if not name.startswith(".")]
    return sorted(found)


def describe_unread(files: Sequence[Path]) -> str:
    """How many there are of each kind, with the first of it."""
    by_suffix = defaultdict(list)
    for file in files:
        by_suffix[file.suffix.lower()].append(file)
    kinds = [
        f"{own[0]} and {len(own) - 1:,} more {suffix}".rstrip() if len(own) > 1 else str(own[0])
        for suffix, own in sorted(by_suffix.items(), key=lambda kind: -len(kind[1]))
    ]
    more = " and others" if len(kinds) > _KINDS_NAMED else ""
    return f"Did not read {count_of(len(files), 'file')} in the folder: {', '.join(kinds[:_KINDS_NAMED])}{more}."


def _refuse(error: OSError) -> None:
    raise EartuneError(f"the folder cannot be listed ({error.strerror}). Check its permissions.", error.filename)
