"""The Open ASR Leaderboard decodes a long recording in chunks, and gives each chunk the reference of the whole."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from eartune.core.errors import EartuneError
from eartune.data.problems import count_of
from eartune.tasks.cells import as_number
from eartune.tasks.task import Row, RowError, Task, for_each_row, output_of

_OF_ONE_CHUNK = ("chunk_index", "offset", "duration", "time", "pred_segments")


class Joined(NamedTuple):
    """`firsts` has the position of each row's first chunk."""

    rows: list[dict[str, Any]]
    firsts: list[int]
    warnings: list[str]


def join_chunks(task: Task, rows: Sequence[Row]) -> Joined | None:
    """A row for each `parent_id`. None unless the rows are chunks that have no references of their own."""
    if not task.running_text or not any("parent_id" in row and "chunk_index" in row for row in rows):
        return None
    parents: dict[str | int, list[int]] = {}
    for index, row in enumerate(rows):
        parents.setdefault(index if row.get("parent_id") in (None, "") else str(row["parent_id"]), []).append(index)
    references = [[text for index in own if (text := rows[index].get(task.target_field))] for own in parents.values()]
    if any(text != texts[0] and str(text).split() != str(texts[0]).split() for texts in references for text in texts):
        return None
    places = for_each_row(_place, rows)
    # The leaderboard takes null for an empty output.
    outputs = for_each_row(lambda row: "" if row.get("pred_text", "") is None else output_of(row).strip(), rows)
    joined, gapped = Joined([], [], []), []
    for (parent, own), texts in zip(parents.items(), references, strict=True):
        own.sort(key=places.__getitem__)
        for earlier, index in pairwise(own):
            if places[earlier] == places[index]:
                raise RowError(f"{parent} has chunk {places[index]:g} twice. Remove one.", index)
        row = dict(rows[own[0]])
        if isinstance(parent, str):
            row = {name: value for name, value in row.items() if name not in _OF_ONE_CHUNK}
            row |= {"id": parent, "audio_filepath": parent} | ({task.target_field: texts[0]} if texts else {})
            row["pred_text"] = " ".join(filter(None, (outputs[index] for index in own)))
            if any(rows[index].get("finish_reason") == "length" for index in own):
                row["finish_reason"] = "length"
            if places[own[-1]] != len(own) - 1:
                gapped.append(parent)
        joined.rows.append(row)
        joined.firsts.append(own[0])
    if gapped:
        cause = f"Chunks are missing from {count_of(len(gapped), 'recording')}, such as {gapped[0]}"
        joined.warnings.append(f"{cause}, so their words count as deleted.")
    return joined


def _place(row: Row) -> float:
    if row.get("parent_id") in (None, ""):
        return 0
    if row.get("chunk_index") in (None, ""):
        raise EartuneError("The row has a parent_id but no chunk_index. Number the chunks from 0.")
    return as_number(row["chunk_index"])
