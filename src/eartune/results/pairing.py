"""Bring several prediction files into one order, with one set of references."""

from collections.abc import Sequence

from eartune.results.matching import match_rows, share_references
from eartune.results.reading import PredictionFile
from eartune.results.score import Graded, grade
from eartune.tasks.task import Task


def in_step(files: Sequence[PredictionFile]) -> list[PredictionFile]:
    """The files, with their rows in the order of the first."""
    first, *others = files
    with first.located():
        return [first, *(other.reordered(match_rows(first.rows, other.rows, str(other.path))) for other in others)]


def grade_files(task: Task, files: Sequence[PredictionFile]) -> list[Graded]:
    """Grade files that are in step, all against the first one's references."""
    graded = []
    for file in files:
        with file.located():
            graded.append(grade(task, share_references(task, files[0].rows, file.rows, str(files[0].path))))
    return graded
