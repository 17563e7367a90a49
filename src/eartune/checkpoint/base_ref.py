"""Which exact base a run or an adapter belongs to."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from eartune.checkpoint.source import locate, model_files
from eartune.core.errors import EartuneError
from eartune.core.files import cache_folder, read_json, write_json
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

    def without_path(self, name: str) -> "BaseRef":
        """For an export, which may be published. A local base gets this name, and this machine remembers its path."""
        if self.revision:
            return self
        cache_folder().mkdir(0o700, parents=True, exist_ok=True)
        write_json(self._remembered(), {"format_version": 1, "folder": self.name})
        return replace(self, name=name)

    def find(self, recorded_in: Path) -> Path:
        """A local base is looked for by its name, beside and above the file too, and where it was last seen."""
        places = [self.name] if self.revision else list(filter(Path.is_dir, self._places(recorded_in)))
        for place in places:
            try:
                folder = locate(place, self.revision)
            except EartuneError:
                if self.revision:
                    raise
            else:
                if _weights_fingerprint(folder) == self.fingerprint:
                    return folder
        cause = f"the model {self.name} is not there."
        if places:
            cause = f"{places[0]} is not the base that this adapter was trained on: its weights or its config differ."
        raise EartuneError(f"{cause} If the base has moved, put its folder in this file as `name`.", recorded_in)

    def _places(self, recorded_in: Path) -> list[Path]:
        if Path(self.name).is_absolute():
            return [Path(self.name)]
        last_seen = [Path(read_json(self._remembered())["folder"])] if self._remembered().is_file() else []
        return [Path(self.name), *(folder / self.name for folder in recorded_in.resolve().parents), *last_seen]

    def _remembered(self) -> Path:
        return cache_folder() / "bases" / f"{fingerprint(self.fingerprint)}.json"


def hub_origin(folder: Path) -> tuple[str, str] | None:
    """The name and commit of a folder in the Hub's cache."""
    snapshot = _HUB_SNAPSHOT.search(folder.as_posix())
    return (snapshot[1].replace("--", "/"), snapshot[2]) if snapshot else None


def _weights_fingerprint(folder: Path) -> str:
    # Other tools may have fetched more of the same Hub snapshot, so only what decides the outputs counts.
    files = {file.relative_to(folder).as_posix(): file for file in model_files(folder)}
    counted = re.compile(r"((encoder|llm|llm_backbone)/)?(config\.json|[^/]+\.safetensors)")
    return fingerprint({name: file_fingerprint(file) for name, file in files.items() if counted.fullmatch(name)})
