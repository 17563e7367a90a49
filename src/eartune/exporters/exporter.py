"""What a format declares, for `export`, for its model card and for `verify`."""

import shutil
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar

from eartune.decoding.backends.server import Server
from eartune.recipe.schema import Recipe
from eartune.runs.run import Run


class Exporter(ABC):
    """Its file imports torch late, so that a mistake in the options is reported at once."""

    name: ClassVar[str]
    # For the model card: how to run an export that lies in FOLDER.
    command: ClassVar[str] = "eartune transcribe --model FOLDER clip.wav"
    # Whether that command starts a server.
    is_served: ClassVar[bool] = False

    @abstractmethod
    def write(self, run: Run, folder: Path) -> dict[str, Any]:
        """Write the run's model into a folder that does not exist yet. Returns more fields for the verb's result."""

    def can_serve(self, folder: Path, recipe: Recipe) -> bool:
        """Whether the folder is for this format's runtime. If it is, and the runtime is missing, that is an error."""
        return False

    def serve(self, folder: Path, recipe: Recipe, scratch: Path) -> AbstractContextManager[Server]:
        """Start the runtime on a folder that `can_serve` accepted."""
        raise NotImplementedError(self.name)


def copy_model(model: Path, folder: Path) -> None:
    """Not `copytree`, which goes on past a full disk and reports it as a list."""
    for file in filter(Path.is_file, model.rglob("*")):
        (copy := folder / file.relative_to(model)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)


def copy_licences(model: Path, folder: Path) -> None:
    for file in model.glob("llm/LICENSE*"):
        shutil.copyfile(file, folder / file.name)
