"""The splits that a source holds, and the `SOURCE#test` form that chooses among them."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from eartune.core.errors import EartuneError
from eartune.core.records import Example
from eartune.data.columns import plain
from eartune.data.fields import as_text
from eartune.data.formats.hub import HUB_PREFIX
from eartune.data.formats.lines import Row

ALL, UNASSIGNED = "all", "unassigned"
_KIND = re.compile(
    r"(?<![a-z])(train|test|val|dev|eval)(?:ing|id|idation|el|elopment|uation)?(?:[_-]?(?:set|data))?(?![a-z])"
)
# All but the first also have other uses, so only a value such as "train" makes them a split.
_COLUMNS = ("split", "data_split", "dataset_split", "partition", "subset", "set")
_MOST_OFFERED = 40


@lru_cache(maxsize=1024)
def split_kind(name: str) -> str | None:
    """The word that marks the name of a split: "test" for test-clean, and None for contest."""
    return found[1] if (found := _KIND.search(name.lower())) else None


@lru_cache(maxsize=1024)
def split_name(written: str) -> str:
    """A name that can follow the # of a source, in any shell."""
    name = re.sub(r"[^\w./-]+", "_", unicodedata.normalize("NFKC", written).strip().rstrip(".").lower())
    return f"{name}_" if name == ALL else name or UNASSIGNED


@lru_cache(maxsize=1024)
def split_column(names: tuple[str, ...]) -> str | None:
    by_plain_name = {plain(name): name for name in names}
    return next((by_plain_name[name] for name in _COLUMNS if name in by_plain_name), None)


def split_in(column: str, value: Any) -> str:
    written = "" if value is None else as_text(value)
    return split_name(written if column.lower() == "split" or split_kind(written) else "")


def parse_source(source: str) -> tuple[str, list[str]]:
    """The path, and the splits that are named after it. A real path with a # in it is left whole."""
    path, mark, choice = source.rpartition("#")
    if not mark or _exists(source) or not (_exists(path) or HUB_PREFIX.match(path)):
        return source, []
    return path, [ALL if name.strip().lower() == ALL else split_name(name) for name in choice.split(",")]


def _exists(path: str) -> bool:
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111


def choice_error(path: str, names: Collection[str], unknown: str | None = None, within: str = "") -> EartuneError:
    """Every name in the message can be given. `within` is the part of the source whose column holds them."""
    if unknown and set(names) <= {"", UNASSIGNED}:
        return EartuneError(f"there is no split {unknown!r}, nor any other. Leave out the # and what follows it.", path)
    names = sorted(names, key=lambda name: (split_kind(name) != "train", name))
    offered = [f"{within}{name}" for name in names[:_MOST_OFFERED]]
    more = f" and {len(names) - _MOST_OFFERED} more" if len(names) > _MOST_OFFERED else ""
    cause = f"there is no split {unknown!r}. This holds" if unknown else "this holds the splits"
    fix = f"Name one, as in {path}#{offered[0]}, or pool them with #{','.join(offered[:2])} or #{within}{ALL}."
    return EartuneError(f"{cause} {', '.join(offered)}{more}. {fix}", path)


def splits_of(examples: Sequence[Example]) -> list[str]:
    columns = (split_column(tuple(example.row)) for example in examples)
    return [
        split_in(column, example.row[column]) if column else UNASSIGNED
        for example, column in zip(examples, columns, strict=True)
    ]


def pooled(examples: Iterable[Example]) -> list[Example]:
    """Rows of several splits as one set, which can be read again without a choice."""
    examples = list(examples)
    # Once one column is renamed, another may be taken for the split.
    while len(set(splits_of(examples))) > 1:
        examples = [replace(example, row=_unmarked(example.row)) for example in examples]
    return examples


def _unmarked(row: Row) -> Row:
    column = split_column(tuple(row))
    return {f"original_{name}" if name == column else name: value for name, value in row.items()}
