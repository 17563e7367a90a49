"""What a run saves: the candidates' trained tensors, and one state to resume from. All are safetensors."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import orjson
import torch
from safetensors import safe_open
from torch import Tensor

from eartune.core.files import atomic
from eartune.models.adapt.averaging import load_blend
from eartune.models.speech_lm import SpeechLM
from eartune.models.strict import explained, refuse_mismatch
from eartune.models.tensor_file import save_tensors
from eartune.runs.averaging import step_name
from eartune.runs.run import Run

FORMAT_VERSION = "1"
_OPTIMIZER = "optimizer/"

# The optimizer's tensors for each of its parameters, by number.
Moments = dict[int, dict[str, Tensor]]


@dataclass
class Position:
    """How far training has come. The step decides the learning rate, the data and every random number."""

    step: int = 0
    seconds: float = 0.0
    losses: list[tuple[int, float]] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)


class Checkpoints:
    def __init__(self, run: Run, model: SpeechLM) -> None:
        self._run, self._model, self._resume_file = run, model, run.checkpoint("resume")

    def save_candidate(self, name: str) -> None:
        _save(self._run.checkpoint(name), self._model.checkpoint_tensors(), {})

    def load_candidate(self, weights: Mapping[int, float]) -> None:
        """Load the weighted mean of the checkpoints at these steps. Training must be over."""
        files = {self._run.checkpoint(step_name(step)): weight for step, weight in weights.items()}
        load_blend(self._model.checkpoint_tensors(), files)

    def save_state(self, moments: Moments, position: Position) -> None:
        named = {f"{_OPTIMIZER}{index}/{name}": each for index in moments for name, each in moments[index].items()}
        _save(
            self._resume_file,
            self._model.checkpoint_tensors() | named,
            {"position": orjson.dumps(asdict(position)).decode()},
        )

    def load_state(self) -> tuple[Moments, Position] | None:
        """Every tensor in it is whole, so any number of ranks can resume from it."""
        if not self._resume_file.is_file():
            return None
        moments, metadata = self._load_weights(self._resume_file)
        state: Moments = {}
        for key, tensor in moments.items():
            _, index, name = key.split("/")
            state.setdefault(int(index), {})[name] = tensor
        return state, Position(**orjson.loads(metadata["position"]))

    @torch.no_grad()
    def _load_weights(self, file: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
        weights = self._model.checkpoint_tensors()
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
