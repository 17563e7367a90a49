"""Which exact base a run or an adapter belongs to."""

import re
from dataclasses import dataclass
from pathlib import Path

from eartune.checkpoint.source import locate, model_files
from eartune.core.errors import EartuneError
from eartune.core.fingerprint import file_fingerprint, fingerprint

_HUB_SNAPSHOT = re.compile(r"/models--([^/]+)/snapshots/([0-9a-f]{40})$")


@dataclass(frozen=True)
class BaseRef:
    """A Hub name with its commit, or a folder with no revision."""

    name: str
    revision: str | None
    fingerprint: str

    @classmethod
    def of(cls, folder: Path) -> "BaseRef":
        name, revision = hub_origin(folder) or (str(folder), None)
        return cls(name, revision, _weights_fingerprint(folder))

    def find(self, recorded_in: Path) -> Path:
        advice = "If the base has moved, put its folder in this file as `name`."
        if not self.revision and not Path(self.name).is_dir():
            raise EartuneError(f"the base model {self.name} is not there. {advice}", recorded_in)
        folder = locate(self.name, self.revision)
        if _weights_fingerprint(folder) != self.fingerprint:
            raise EartuneError(
                f"{self.name} is not the base that this adapter was trained on: its weights or its config differ. "
                f"{advice}",
                recorded_in,
            )
        return folder


def hub_origin(folder: Path) -> tuple[str, str] | None:
    """The name and commit of a folder in the Hub's cache."""
    snapshot = _HUB_SNAPSHOT.search(folder.as_posix())
    return (snapshot[1].replace("--", "/"), snapshot[2]) if snapshot else None


def _weights_fingerprint(folder: Path) -> str:
    # Other tools may have fetched more of the same Hub snapshot, so only what decides the outputs counts.
    files = {file.relative_to(folder).as_posix(): file for file in model_files(folder)}
    counted = re.compile(r"((encoder|llm|llm_backbone)/)?(config\.json|[^/]+\.safetensors)")
    return fingerprint({name: file_fingerprint(file) for name, file in files.items() if counted.fullmatch(name)})
