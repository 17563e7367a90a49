"""What a run saves: the candidates' trained tensors, and one state to resume from. All are safetensors."""

from dataclasses import asdict, dataclass, field
from pathlib import Path

import orjson
import torch
from safetensors import safe_open
from torch import Tensor

from eartune.core.files import atomic
from eartune.models.adapt import trainable
from eartune.models.speech_lm import SpeechLM
from eartune.models.strict import explained, refuse_mismatch
from eartune.models.tensor_file import save_tensors

FORMAT_VERSION = "1"
_OPTIMIZER = "optimizer/"


@dataclass
class Position:
    """How far training has come. The step decides the learning rate, the data and every random number."""

    step: int = 0
    seconds: float = 0.0
    losses: list[tuple[int, float]] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)


class Checkpoints:
    def __init__(self, folder: Path, model: SpeechLM) -> None:
        self._folder, self._model = folder, model
        self._resume_file = folder / "resume.safetensors"

    def save_candidate(self, step: int) -> None:
        _save(self._candidate_file(step), self._weights(), {})

    def load_candidate(self, step: int) -> None:
        self._load(self._candidate_file(step))

    def save_state(self, optimizer: torch.optim.Optimizer, position: Position) -> None:
        moments = {
            f"{_OPTIMIZER}{index}/{name}": tensor
            for index, state in optimizer.state_dict()["state"].items()
            for name, tensor in state.items()
        }
        _save(self._resume_file, self._weights() | moments, {"position": orjson.dumps(asdict(position)).decode()})

    def load_state(self, optimizer: torch.optim.Optimizer) -> Position | None:
        if not self._resume_file.is_file():
            return None
        moments, metadata = self._load(self._resume_file)
        state: dict[int, dict[str, Tensor]] = {}
        for key, tensor in moments.items():
            _, index, name = key.split("/")
            state.setdefault(int(index), {})[name] = tensor
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        return Position(**orjson.loads(metadata["position"]))

    def _candidate_file(self, step: int) -> Path:
        return self._folder / f"step-{step}.safetensors"

    def _weights(self) -> dict[str, Tensor]:
        return {**trainable(self._model), **self._model.calibration()}

    @torch.no_grad()
    def _load(self, file: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
        weights = self._weights()
        with explained(file), safe_open(file, "pt") as stored:
            names = set(stored.keys())
            moments = {name for name in names if name.startswith(_OPTIMIZER)}
            refuse_mismatch(file, weights.keys() - names, names - moments - weights.keys(), [])
            for name, tensor in weights.items():
                tensor.copy_(stored.get_tensor(name))
            return {name: stored.get_tensor(name).clone() for name in moments}, stored.metadata()


def _save(file: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    with atomic(file) as scratch:
        save_tensors(tensors, scratch, format_version=FORMAT_VERSION, **metadata)
