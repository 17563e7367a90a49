"""Label Studio's CSV and JSON-MIN exports, which list a recording's regions in one cell and their texts in another."""

from collections.abc import Iterable
from typing import Any

from eartune.core.errors import EartuneError
from eartune.data.columns import plain
from eartune.data.fields import structured
from eartune.data.formats.lines import Row
from eartune.data.problems import count_of

_REGION_KEYS = {"start", "end", "channel", "labels", "original_length"}


def may_hold_regions(names: tuple[str, ...]) -> bool:
    """A NeMo manifest's lists are metadata."""
    return "audio_filepath" not in names and not {"annotation_id", "label", "labels"}.isdisjoint(map(plain, names))


def region_rows(row: Row) -> Iterable[Row]:
    """A row for each region, or the row itself if it has none. `row` has the manifest's names."""
    column = next((name for name, cell in row.items() if _are_regions(structured(cell))), None)
    if column is None:
        return (row,)
    regions, texts = structured(row[column]), structured(row.get("text"))
    if texts in (None, ""):
        texts = [None] * len(regions)
    elif not isinstance(texts, list):
        texts = [row["text"]]
    if len(texts) != len(regions):
        counts = f"{count_of(len(regions), 'region')} and {count_of(len(texts), 'text')}"
        raise EartuneError(f"this Label Studio task has {counts}. Give each region one text, and export it again.")
    shared = {name: cell for name, cell in row.items() if name not in (column, "text", "duration")}
    # Every region is on channel 0 unless the channels were shown apart.
    by_channel = any(region.get("channel") for region in regions)
    rows = []
    for number, (region, text) in enumerate(zip(regions, texts, strict=True), 1):
        own = {"offset": region["start"], "end": region["end"]}
        if "text" in row:
            own["text"] = text
        if "id" in row:
            own["id"] = f"{row['id']}-{number}"
        if by_channel:
            own["channel"] = region.get("channel")
        if isinstance(labels := region.get("labels"), list):
            own |= {"label": labels[0]} if len(labels) == 1 else {"labels": labels}
        rows.append(shared | own)
    return rows


def _are_regions(cell: Any) -> bool:
    return (
        isinstance(cell, list)
        and bool(cell)
        and all(isinstance(item, dict) and {"start", "end"} <= item.keys() <= _REGION_KEYS for item in cell)
    )
