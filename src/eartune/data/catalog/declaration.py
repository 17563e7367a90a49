"""What is declared about a benchmark, and how that turns a published row into a manifest row."""

import re
import tomllib
from dataclasses import dataclass, field
from importlib.resources import files as package_files

from eartune.core.errors import EartuneError
from eartune.data.catalog.repairs import REPAIRS
from eartune.data.check import has_scoring_marker
from eartune.data.formats.lines import Row
from eartune.data.templates import fill


@dataclass(frozen=True)
class Benchmark:
    repository: str
    task: str
    metric: str
    trap: str
    # For each split, how the names of its shards begin.
    files: dict[str, list[str]]
    # For each field of the manifest, a template over the published columns.
    fields: dict[str, str]
    # A template over the manifest's fields and `labels`. Without one, the task's own prompt is used.
    prompt: str | None = None
    # Patterns and their replacements for a field, and the pattern that a field must match for its row to stay.
    replace: dict[str, list[list[str]]] = field(default_factory=dict)
    keep: dict[str, str] = field(default_factory=dict)
    # Rows move from train to another split by their value of `group`: by name, or as a random share.
    group: str = "speaker"
    assign: dict[str, str] = field(default_factory=dict)
    hold_out: dict[str, float] = field(default_factory=dict)
    # The function in repairs.py that derives what no template can.
    repair: str | None = None
    # Labels that are published apart from the audio: their `key` equals the shards' `column`.
    annotations: dict[str, str] = field(default_factory=dict)
    languages: dict[str, str] = field(default_factory=dict)
    layout: str = "parquet"

    def manifest_row(self, published: Row) -> Row | None:
        """None for a row that the protocol leaves out."""
        cells = {name: "" if value is None else value for name, value in published.items()}
        try:
            row: Row = {name: fill(template, cells) for name, template in self.fields.items()}
            repaired = REPAIRS[self.repair](published) if self.repair else {}
        except (EartuneError, KeyError, TypeError) as error:
            raise EartuneError(f"{self.repository} no longer has the columns that are expected: {error}") from None
        for name, text in row.items():
            for pattern, replacement in self.replace.get(name, ()):
                text = re.sub(pattern, replacement, text)
            row[name] = text.strip()
        wanted = all(re.fullmatch(pattern, row[name], re.DOTALL) for name, pattern in self.keep.items())
        return row | repaired if wanted and repaired is not None and not has_scoring_marker(row.get("text")) else None


def load_catalog() -> dict[str, Benchmark]:
    declared = tomllib.loads((package_files("eartune.data.catalog") / "benchmarks.toml").read_text("utf-8"))
    return {name: Benchmark(**keys) for name, keys in declared.items()}
