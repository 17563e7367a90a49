"""Downloads from the Hugging Face Hub. Its client is imported late, since most commands never need it."""

from pathlib import Path
from typing import Any

_LONGEST_WAIT = 24 * 3600


def download_file(repository: str, name: str, **options: Any) -> Path:
    return Path(_client().hf_hub_download(repository, name, **options))


def download_snapshot(repository: str, **options: Any) -> Path:
    return Path(_client().snapshot_download(repository, **options))


def _client() -> Any:
    import huggingface_hub
    from huggingface_hub import constants

    # Behind a slow mirror, HF_HUB_ETAG_TIMEOUT is set to years. The client's sockets overflow past 24 days.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    return huggingface_hub
