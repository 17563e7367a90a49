"""A run's predictions name their audio by its full path, which goes stale if the audio lies in a run that moves."""

import os
from dataclasses import replace
from pathlib import Path

from eartune.core.records import Example
from eartune.runs.run import Run


def relocated(run: Run, example: Example) -> Example:
    """A row of the run's predictions, with the audio that moved along with the run."""
    return replace(example, audio=tuple(clip._replace(path=_find(run, Path(clip.path))) for clip in example.audio))


def _find(run: Run, path: Path) -> str:
    for folder in reversed(path.parents):
        inside = run.folder.absolute() / path.relative_to(folder)
        # If the run used to be there, that folder is gone, or another run has taken its name.
        if os.access(inside, os.R_OK) and (not os.access(folder, os.F_OK) or Run(folder).started):
            return str(inside)
    return str(path)
