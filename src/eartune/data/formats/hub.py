"""Finds and downloads the files of a data set on the Hugging Face Hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eartune.core.errors import EartuneError
from eartune.core.hub import download_file

# `Path` turns the two slashes into one.
HUB_PREFIX = re.compile(r"hf:/+(datasets/)?")


def hub_shards(source: str) -> tuple[str, list[str], list[str]]:
    """The repository of `hf://OWNER/NAME[/CONFIG][/SPLIT]`, its parquet files, and those that the name matches."""
    parts = HUB_PREFIX.sub("", source).strip("/").split("/")
    if len(parts) < 2:
        raise EartuneError("name a Hub data set as hf://OWNER/NAME/SPLIT or hf://OWNER/NAME/CONFIG/SPLIT.", source)
    repository = "/".join(parts[:2])
    shards = [name for name in list_files(repository) if name.endswith(".parquet")]
    if not shards:
        raise EartuneError("the data set has no parquet files. Download it, and give its folder.", source)
    patterns = [re.compile(rf"(^|/){re.escape(part)}(/|-\d|\.parquet$|$)") for part in parts[2:]]
    return repository, shards, [name for name in shards if all(pattern.search(name) for pattern in patterns)]


def list_files(repository: str) -> list[str]:
    from huggingface_hub import list_repo_files

    with _explained(repository):
        return sorted(list_repo_files(repository, repo_type="dataset"))


def download(repository: str, name: str) -> Path:
    with _explained(repository):
        return download_file(repository, name, repo_type="dataset")


@contextmanager
def _explained(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The Hub's client passes on the errors of whichever HTTP library it uses.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        fix = "Check the name and the network; for a gated data set, accept its terms and run `hf auth login`."
        raise EartuneError(f"the Hub data set {repository} cannot be fetched ({cause}). {fix}") from None
