"""What the picture of each task's answers shows."""

from dataclasses import dataclass
from typing import Any

_MOST_LABELS_IN_MATRIX, _MOST_LINES = 14, 12
_SHADES = 4


@dataclass(frozen=True)
class Matrix:
    """Each cell is (rows, shade), where the shade is the cell's share of its reference label."""

    columns: list[str]
    rows: dict[str, list[tuple[int, int]]]


def output_labels(confusion: dict[str, dict[str, int]]) -> list[str]:
    return list(dict.fromkeys([*confusion, *(label for counts in confusion.values() for label in counts)]))


def matrix(confusion: dict[str, dict[str, int]]) -> Matrix | None:
    """None if there are too many labels to read."""
    if len(confusion) > _MOST_LABELS_IN_MATRIX:
        return None
    columns = output_labels(confusion)
    rows = {
        expected: [(count := counts.get(given, 0), -(-_SHADES * count // sum(counts.values()))) for given in columns]
        for expected, counts in confusion.items()
        if counts
    }
    return Matrix(columns, rows)


def commonest_mistakes(confusion: dict[str, dict[str, int]]) -> list[tuple[str, str, int]]:
    cells = [(expected, *cell) for expected, counts in confusion.items() for cell in counts.items()]
    return sorted((cell for cell in cells if cell[0] != cell[1]), key=lambda cell: -cell[2])[:_MOST_LINES]


def weakest_labels(classes: dict[str, dict[str, Any]]) -> list[tuple[str, dict[str, Any]]]:
    return sorted(classes.items(), key=lambda each: each[1]["f1"])[:_MOST_LINES]
