"""Finds and downloads the files of a data set on the Hugging Face Hub."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from eartune.core.errors import EartuneError

# `Path` turns the two slashes into one.
HUB_PREFIX = re.compile(r"hf:/+(datasets/)?")
_SPLIT = re.compile(r"(?:^|[/._-])(train|validation|valid|val|dev|test|eval)(?=[/._-])")


def hub_parquet_files(source: str) -> Iterator[Path]:
    """The shards of `hf://OWNER/NAME[/CONFIG][/SPLIT]`, each downloaded when it is reached."""
    parts = HUB_PREFIX.sub("", source).strip("/").split("/")
    if len(parts) < 2:
        raise EartuneError("name a Hub data set as hf://OWNER/NAME/SPLIT or hf://OWNER/NAME/CONFIG/SPLIT.", source)
    repository = "/".join(parts[:2])
    shards = [name for name in list_files(repository) if name.endswith(".parquet")]
    if not shards:
        raise EartuneError("the data set has no parquet files. Download it, and give its folder.", source)
    patterns = [re.compile(rf"(^|/){re.escape(part)}(/|-\d|\.parquet$|$)") for part in parts[2:]]
    chosen = [name for name in shards if all(pattern.search(name) for pattern in patterns)]
    if len(shard_sets(chosen)) != 1:
        choices = ", ".join(shard_sets(chosen or shards)[:40])
        raise EartuneError(f"name one split, as hf://{repository}/SPLIT, from: {choices}.", source)
    return (download(repository, name) for name in chosen)


def shard_sets(names: list[str]) -> list[str]:
    """The configurations and splits that these shards belong to."""
    sets = set()
    for name in names:
        split = _SPLIT.search(name)
        sets.add("/".join(dict.fromkeys([*Path(name).parent.parts, *([split[1]] if split else [])])))
    return sorted(sets)


def list_files(repository: str) -> list[str]:
    from huggingface_hub import list_repo_files

    with _explained(repository):
        return sorted(list_repo_files(repository, repo_type="dataset"))


def download(repository: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    with _explained(repository):
        return Path(hf_hub_download(repository, name, repo_type="dataset"))


@contextmanager
def _explained(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The Hub's client passes on the errors of whichever HTTP library it uses.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        fix = "Check the name and the network; for a gated data set, accept its terms and run `hf auth login`."
        raise EartuneError(f"the Hub data set {repository} cannot be fetched ({cause}). {fix}") from None
