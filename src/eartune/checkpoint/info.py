"""What eartune stores beside a model's weights."""

from dataclasses import asdict, dataclass
from pathlib import Path

from eartune.core.files import write_json
from eartune.core.stored import FORMAT_VERSIONS, read_stored

INFO_FILE = "eartune.json"


@dataclass(frozen=True)
class ModelInfo:
    """How a model was trained, so that it is used the same way."""

    task: str | None = None
    target_field: str | None = None
    prompt: str | None = None
    language: str | None = None
    longest_seconds: float | None = None
    tokens_per_second: float | None = None
    system_prompt: str | None = None
    prompt_was_derived: bool = False
    # The closed set of a classification or detection model, and the label that high log-odds stand for.
    labels: list[str] | None = None
    positive: str | None = None
    # Whether other tools are told `language`, because the model cannot be trusted to detect it.
    pins_language: bool = True

    def save(self, folder: Path) -> None:
        write_json(folder / INFO_FILE, {"format_version": FORMAT_VERSIONS["model"], **asdict(self)})

    @classmethod
    def load(cls, folder: Path) -> "ModelInfo":
        """A published model has none, and gets the defaults."""
        stored = read_stored(folder / INFO_FILE, "model") if (folder / INFO_FILE).is_file() else {}
        return cls(**{name: value for name, value in stored.items() if name != "format_version"})
