"""The files under a folder."""

import os
from collections import Counter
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
    counts, first = Counter(file.suffix.lower() for file in files), {file.suffix.lower(): file for file in files[::-1]}
    kinds = [
        f"{first[suffix]}" + (f" and {count - 1:,} more {suffix}".rstrip() if count > 1 else "")
        for suffix, count in counts.most_common(_KINDS_NAMED)
    ]
    more = ", ..." if len(counts) > _KINDS_NAMED else ""
    return f"Did not read {count_of(len(files), 'file')} in the folder: {', '.join(kinds)}{more}."


def _refuse(error: OSError) -> None:
    raise EartuneError(f"the folder cannot be listed ({error.strerror}). Check its permissions.", error.filename)
