"""What the caches hold."""

from typing import Any

from eartune.core.cache import Cache, CacheName
from eartune.core.files import cache_folder

_HOLDS: dict[CacheName, str] = {
    "encoder": "the output of frozen encoders",
    "decoded": "long compressed files, decoded",
    "unpacked": "audio from parquet files and archives",
}


def cache(clear: bool = False) -> dict[str, Any]:
    """With `clear`, the figures are of what was removed. Files that eartune did not write are never touched."""
    caches: dict[str, dict[str, Any]] = {}
    for name, holds in _HOLDS.items():
        own = Cache(name)
        sizes = [status.st_size for status in own.files().values()]
        caches[name] = {"folder": str(own.folder), "holds": holds, "files": len(sizes), "bytes": sum(sizes)}
        if clear:
            own.clear()
    total = sum(each["bytes"] for each in caches.values())
    return {"folder": str(cache_folder()), "caches": caches, "bytes": total, "cleared": clear}
