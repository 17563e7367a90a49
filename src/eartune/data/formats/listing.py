"""The files under a folder."""

import os
from pathlib import Path

from eartune.core.errors import EartuneError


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
            folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
            starts.extend(here / name for name in folders if (here / name).is_symlink())
            inside = here.relative_to(folder)
            found += [inside / name for name in names if not name.startswith(".")]
    return sorted(found)


def _refuse(error: OSError) -> None:
    raise EartuneError(f"the folder cannot be listed ({error.strerror}). Check its permissions.", error.filename)
